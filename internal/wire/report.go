package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// Report is a client's outcomes since its last report.
type Report struct {
	Instance string `json:"instance"`
	Client   string `json:"client"`
	Sequence int64  `json:"sequence"`
	// At is the store's time, as the client reckons it, of the oldest outcome.
	At      int64         `json:"at_ms,omitempty"`
	Entries []state.Entry `json:"breakers"`

	// Stream is the number of the stream that the client holds open, if it does.
	Stream int64 `json:"stream,omitempty"`
	// Leaving marks a client's last report.
	Leaving bool `json:"leaving,omitempty"`
}

// Check says what is wrong with the report as a whole, or returns nil. It does not look at the entries.
func (r *Report) Check() error {
	if err := errors.Join(state.CheckInstance(r.Instance), CheckID("client", r.Client)); err != nil {
		return err
	}
	if r.Sequence < 1 || r.Sequence > MaxSerial || r.At < 0 {
		return errors.New("sequence must count up from 1, and at_ms cannot be negative")
	}
	return checkRange("stream", r.Stream, MaxSerial)
}

// CheckEntry says why an entry cannot be counted, or returns nil.
func CheckEntry(e *state.Entry) error {
	err := errors.Join(
		state.CheckName(e.Name), CheckOptionalID("generation", e.Generation), CheckOptionalID("lease", e.Permit),
		checkCount("started", e.Started), checkCount("successes", e.Successes), checkCount("failures", e.Failures),
		checkCount("ignored", e.Ignored), checkCount("refused", e.Refused), checkCount("unused", e.Unused),
		checkCount("late.successes", e.Late.Successes), checkCount("late.failures", e.Late.Failures),
		checkCount("shadowed.successes", e.Shadowed.Successes), checkCount("shadowed.failures", e.Shadowed.Failures),
		checkCount("running", e.Running), checkCount("stuck", e.Stuck), checkCount("just_started", e.JustStarted),
		checkRange("retry_after_ms", e.RetryAfter, MaxMillis), checkRange("shadowed.refused", e.Shadowed.Refused, e.Refused),
		checkWants(e.Wants),
	)
	if err != nil {
		return err
	}
	if e.Permit != "" && e.Successes+e.Failures+e.Ignored != 1 {
		return errors.New("a lease goes with exactly one success, failure or ignored call")
	}
	if e.OwnPerSecond < 0 || e.OwnPerSecond > MaxCount {
		return fmt.Errorf("own_per_second is %g; give 0 to %d", e.OwnPerSecond, MaxCount)
	}
	for bucket, calls := range e.Latency {
		if bucket < 0 || bucket >= state.LatencyBuckets || calls < 0 || calls > MaxCount {
			return fmt.Errorf("latency takes buckets 0 to %d and counts 0 to %d", state.LatencyBuckets-1, MaxCount)
		}
	}
	for _, calls := range e.Refusals {
		if err := checkRange("each of refusals", calls, e.Refused); err != nil {
			return err
		}
	}
	return errors.Join(checkRange("slow", e.Slow, e.Successes+e.Failures), checkRange("failure_run", e.Run, e.Failures))
}

func checkCount(field string, value int64) error { return checkRange(field, value, MaxCount) }

func checkWants(wants []state.Want) error {
	for i, want := range wants {
		same := func(other state.Want) bool { return other.Priority == want.Priority }
		if !slices.Contains(state.Priorities[:], want.Priority) || slices.ContainsFunc(wants[:i], same) {
			return errors.New("wants has at most one for each priority: critical, normal and background")
		}
		if len(want.Costs) > state.MaxWantedCosts || slices.ContainsFunc(want.Costs, func(cost int64) bool { return state.CheckCost(cost, 0) != nil }) {
			return fmt.Errorf("a want lists at most %d costs, each from 1 to %d", state.MaxWantedCosts, MaxCount)
		}
		if min(want.Offered, want.Over, want.Held) < 0 {
			return errors.New("a want's offered, over_ms and held cannot be negative")
		}
	}
	return nil
}

// Receipt answers a report.
type Receipt struct {
	Now      int64 `json:"now_ms"`
	Protocol int   `json:"protocol,omitempty"`
	Pace     int64 `json:"pace_ms"`
	// Late says that the outcomes were too old, and were dropped.
	Late bool `json:"late,omitempty"`
	// Views holds the breakers whose version or generation the client had wrong.
	Views    []state.View  `json:"views,omitempty"`
	Grants   []state.Grant `json:"grants,omitempty"`
	Rejected []Rejection   `json:"rejected,omitempty"`
}

// Rejection is an entry that was not counted, though others were.
type Rejection struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
}
