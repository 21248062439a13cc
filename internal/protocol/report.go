package protocol

import (
	"bytes"
	"encoding/json"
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
	At      int64   `json:"at_ms,omitempty"`
	Entries Entries `json:"breakers"`

	// Stream is the number of the stream that the client holds open, if it does. Level 2.
	Stream int64 `json:"stream,omitempty"`
	// Leaving marks a client's last report. Level 2.
	Leaving bool `json:"leaving,omitempty"`
}

// Entry is one breaker's part of a report.
type Entry struct {
	Name       string       `json:"name"`
	Generation string       `json:"generation,omitempty"`
	Version    int64        `json:"version,omitempty"`
	Policy     *state.Layer `json:"policy,omitempty"`
	// Lease marks the entry as the one outcome of a probe.
	Lease      string        `json:"lease,omitempty"`
	Started    int64         `json:"started,omitempty"`
	Successes  int64         `json:"successes,omitempty"`
	Failures   int64         `json:"failures,omitempty"`
	Slow       int64         `json:"slow,omitempty"`
	Ignored    int64         `json:"ignored,omitempty"`
	Refused    int64         `json:"refused,omitempty"`
	Stale      int64         `json:"stale,omitempty"`
	Run        int64         `json:"failure_run,omitempty"`
	RetryAfter int64         `json:"retry_after_ms,omitempty"`
	Latency    state.Latency `json:"latency,omitempty"`

	// These are level 2, and mean what they do in [state.Report].
	Idle    bool         `json:"idle,omitempty"`
	Young   int64        `json:"young,omitempty"`
	CutOff  bool         `json:"cut_off,omitempty"`
	Trial   *state.Trial `json:"trial,omitempty"`
	Overdue int64        `json:"overdue,omitempty"`
	// Kinds are those of Failures and of Shadowed.Failures.
	Kinds    state.Kinds    `json:"kinds,omitempty"`
	Shadowed state.Shadowed `json:"shadowed,omitzero"`

	// Fault says why an entry that was received cannot be counted.
	Fault error `json:"-"`
}

// SetOutcomes fills in the entry's counts.
func (e *Entry) SetOutcomes(o state.Outcomes) {
	e.Started, e.Successes, e.Failures, e.Slow = o.Started, o.Successes, o.Failures, o.Slow
	e.Ignored, e.Refused, e.Stale, e.Run, e.RetryAfter = o.Ignored, o.Refused, o.Stale, o.Run, o.RetryAfter
}

// Outcomes returns the entry's counts.
func (e *Entry) Outcomes() state.Outcomes {
	return state.Outcomes{Run: e.Run, RetryAfter: e.RetryAfter, Counts: state.Counts{
		Started: e.Started, Successes: e.Successes, Failures: e.Failures, Slow: e.Slow,
		Ignored: e.Ignored, Refused: e.Refused, Stale: e.Stale,
	}}
}

// AtLevel returns the report as a replica of the given level takes it. Level 0 means that it is not known yet.
func (r Report) AtLevel(level int) Report {
	if level >= Level {
		return r
	}
	r.Stream, r.Leaving, r.Entries = 0, false, slices.Clone(r.Entries)
	r.Entries = slices.DeleteFunc(r.Entries, func(e Entry) bool { return e.Idle })
	for i := range r.Entries {
		e := &r.Entries[i]
		e.Young, e.CutOff, e.Trial, e.Overdue = 0, false, nil, 0
		e.Kinds, e.Shadowed = nil, state.Shadowed{}
		if e.Policy == nil {
			continue
		}
		// Level 1 would put every caller in shadow mode, and would take an empty policy for an opinion.
		known := e.Policy.Without(state.Shadow, state.Adaptive, state.HangAfter)
		// A newer replica must not be told part of a policy, which would then hold against the whole.
		if known.IsZero() || level == 0 && known != *e.Policy {
			e.Policy = nil
		} else {
			e.Policy = &known
		}
	}
	return r
}

// Check says what is wrong with the report as a whole, or returns nil. Each entry has its own Fault.
func (r *Report) Check() error {
	if err := errors.Join(state.CheckInstance(r.Instance), checkID("client", r.Client)); err != nil {
		return err
	}
	if r.Sequence < 1 || r.Sequence > 1<<53 || r.At < 0 {
		return errors.New("sequence must count up from 1, and at_ms cannot be negative")
	}
	return checkRange("stream", r.Stream, 1<<52)
}

// Entries is a report's list of breakers.
type Entries []Entry

// UnmarshalJSON reads one entry at a time, so that a list past the limit costs
// little memory. It skips unknown fields, and gives a bad entry a Fault.
func (list *Entries) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != nil && first != json.Delim('[') {
		return errors.New("breakers must be a list")
	}
	*list = nil
	names := map[string]bool{}
	for decoder.More() {
		if len(*list) == MaxEntries {
			return fmt.Errorf("breakers has over %d entries, which is the limit", MaxEntries)
		}
		var e Entry
		// The whole text is valid JSON, so after an error the decoder is at the next entry.
		if e.Fault = decoder.Decode(&e); e.Fault == nil {
			e.Fault = e.check()
		}
		if e.Fault == nil && names[e.Name] {
			e.Fault = fmt.Errorf("%s appears twice", e.Name)
		}
		names[e.Name] = names[e.Name] || e.Fault == nil
		*list = append(*list, e)
	}
	return nil
}

func (e *Entry) check() error {
	err := errors.Join(
		state.CheckName(e.Name), checkOptionalID("generation", e.Generation), checkOptionalID("lease", e.Lease),
		checkRange("started", e.Started, MaxCount), checkRange("successes", e.Successes, MaxCount),
		checkRange("failures", e.Failures, MaxCount), checkRange("ignored", e.Ignored, MaxCount),
		checkRange("refused", e.Refused, MaxCount), checkRange("stale", e.Stale, MaxCount),
		checkRange("young", e.Young, MaxCount), checkRange("overdue", e.Overdue, MaxCount),
		checkRange("retry_after_ms", e.RetryAfter, MaxMillis), checkRange("shadowed.refused", e.Shadowed.Refused, e.Refused),
		checkRange("shadowed.successes", e.Shadowed.Successes, e.Stale), checkRange("shadowed.failures", e.Shadowed.Failures, e.Stale),
	)
	if t := e.Trial; err == nil && t != nil {
		err = errors.Join(
			checkRange("trial.step", t.Step, 1<<52), checkRange("trial.started", t.Started, MaxCount), checkRange("trial.successes", t.Successes, MaxCount),
			checkRange("trial.failures", t.Failures, MaxCount), checkRange("trial.failure_run", t.Run, t.Failures),
		)
	}
	if err != nil {
		return err
	}
	if e.Lease != "" && e.Successes+e.Failures+e.Ignored != 1 {
		return errors.New("a lease goes with exactly one success, failure or ignored call")
	}
	for bucket, calls := range e.Latency {
		if bucket < 0 || bucket >= state.LatencyBuckets || calls < 0 || calls > MaxCount {
			return fmt.Errorf("latency takes buckets 0 to %d and counts 0 to %d", state.LatencyBuckets-1, MaxCount)
		}
	}
	return errors.Join(checkRange("slow", e.Slow, e.Successes+e.Failures), checkRange("failure_run", e.Run, e.Failures))
}

// Receipt answers a report.
type Receipt struct {
	Now   int64 `json:"now_ms"`
	Level int   `json:"protocol,omitempty"`
	Pace  int64 `json:"pace_ms"`
	// Late says that the outcomes were too old, and were dropped.
	Late bool `json:"late,omitempty"`
	// Views holds the breakers whose version or generation the client had wrong.
	Views    []state.View `json:"views,omitempty"`
	Rejected []Rejection  `json:"rejected,omitempty"`
}

// Rejection is an entry that was not counted, though others were.
type Rejection struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
}
