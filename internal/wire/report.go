package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	Entries []Entry `json:"breakers"`

	// Stream is the number of the stream that the client holds open, if it does.
	Stream int64 `json:"stream,omitempty"`
	// Leaving marks a client's last report.
	Leaving bool `json:"leaving,omitempty"`
}

// Entry is one breaker's part of a report.
type Entry struct {
	state.Entry
	// Fault says why an entry that was received cannot be counted.
	Fault error `json:"-"`
}

// Check says what is wrong with the report as a whole, or returns nil. Each entry has its own Fault.
func (r *Report) Check() error {
	if err := errors.Join(state.CheckInstance(r.Instance), CheckID("client", r.Client)); err != nil {
		return err
	}
	if r.Sequence < 1 || r.Sequence > MaxSerial || r.At < 0 {
		return errors.New("sequence must count up from 1, and at_ms cannot be negative")
	}
	return checkRange("stream", r.Stream, MaxSerial)
}

// UnmarshalJSON skips unknown fields, and gives a bad entry a Fault. It reads one entry at a time, so that a list past the limit costs
// little memory. Reading reports is most of a replica's work, so the service calls it directly, which spares two passes over the text.
func (r *Report) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return errors.New("a report must be a JSON object")
	}
	fields := map[string]any{"instance": &r.Instance, "client": &r.Client, "sequence": &r.Sequence, "at_ms": &r.At, "stream": &r.Stream, "leaving": &r.Leaving}
	for decoder.More() {
		key, err := decoder.Token()
		name, _ := key.(string)
		switch {
		case err != nil:
		case name == "breakers":
			err = r.readEntries(decoder)
		default:
			err = decoder.Decode(cmp.Or(fields[name], any(new(json.RawMessage))))
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
				wrong.Field = name
			}
		}
		if err != nil {
			return err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("the body has text after its JSON object")
	}
	return nil
}

func (r *Report) readEntries(decoder *json.Decoder) error {
	if first, err := decoder.Token(); err != nil || first == nil {
		return err
	} else if first != json.Delim('[') {
		return errors.New("breakers must be a list")
	}
	r.Entries = make([]Entry, 0, 16)
	names := map[string]bool{}
	for decoder.More() {
		if len(r.Entries) == MaxEntries {
			return fmt.Errorf("breakers has over %d entries, which is the limit", MaxEntries)
		}
		r.Entries = append(r.Entries, Entry{})
		e := &r.Entries[len(r.Entries)-1]
		// Unless the text itself is broken, after an error the decoder is at the next entry.
		e.Fault = decoder.Decode(e)
		if _, broken := errors.AsType[*json.SyntaxError](e.Fault); broken || errors.Is(e.Fault, io.ErrUnexpectedEOF) || errors.Is(e.Fault, io.EOF) {
			return e.Fault
		}
		if e.Fault == nil {
			e.Fault = e.check()
		}
		if e.Fault == nil && names[e.Name] {
			e.Fault = fmt.Errorf("%s appears twice", e.Name)
		}
		names[e.Name] = names[e.Name] || e.Fault == nil
	}
	_, err := decoder.Token()
	return err
}

func (e *Entry) check() error {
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
