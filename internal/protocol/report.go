// Package protocol holds the JSON that the service, the client and the CLI
// exchange. api/openapi.yaml describes it. It imports only the standard library
// and the domain, because the client does.
package protocol

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

const (
	// DefaultAddr is where the service listens unless told otherwise.
	DefaultAddr = "127.0.0.1:7433"
	// LateAfter is the age at which outcomes are dropped.
	LateAfter = 5 * time.Second
	// MinPace is the least time between a busy client's reports.
	MinPace = 100 * time.Millisecond
	// MaxPace is the most that the service can ask for.
	MaxPace = 2 * time.Second
	// MaxEntries bounds the breakers in one report.
	MaxEntries = 1000
	// MaxCount bounds every count in a report.
	MaxCount = 1_000_000_000
	// MaxMillis bounds a reported duration: one year.
	MaxMillis = 365 * 24 * 3600 * 1000
)

// Report is a client's outcomes since its last report.
type Report struct {
	Instance string `json:"instance"`
	Client   string `json:"client"`
	Sequence int64  `json:"sequence"`
	// At is the store's time, as the client reckons it, of the oldest outcome.
	At      int64   `json:"at_ms,omitempty"`
	Entries []Entry `json:"breakers"`
}

// Entry is one breaker's part of a report.
type Entry struct {
	Name       string       `json:"name"`
	Generation string       `json:"generation,omitempty"`
	Version    int64        `json:"version,omitempty"`
	Policy     *state.Patch `json:"policy,omitempty"`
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

// Check says what is wrong with a report, or returns nil.
func (r *Report) Check() error {
	if err := errors.Join(state.CheckInstance(r.Instance), checkID("client", r.Client)); err != nil {
		return err
	}
	if r.Sequence < 1 || r.Sequence > 1<<53 || r.At < 0 {
		return errors.New("sequence must count up from 1, and at_ms cannot be negative")
	}
	if len(r.Entries) > MaxEntries {
		return fmt.Errorf("breakers has %d entries; the limit is %d", len(r.Entries), MaxEntries)
	}
	names := make(map[string]bool, len(r.Entries))
	for i := range r.Entries {
		entry := &r.Entries[i]
		if err := entry.check(); err != nil {
			return fmt.Errorf("breakers[%d]: %w", i, err)
		}
		if names[entry.Name] {
			return fmt.Errorf("breakers[%d]: %s appears twice", i, entry.Name)
		}
		names[entry.Name] = true
	}
	return nil
}

func (e *Entry) check() error {
	err := errors.Join(
		state.CheckName(e.Name), checkOptionalID("generation", e.Generation), checkOptionalID("lease", e.Lease),
		checkRange("started", e.Started, MaxCount), checkRange("successes", e.Successes, MaxCount),
		checkRange("failures", e.Failures, MaxCount), checkRange("ignored", e.Ignored, MaxCount),
		checkRange("refused", e.Refused, MaxCount), checkRange("stale", e.Stale, MaxCount),
		checkRange("retry_after_ms", e.RetryAfter, MaxMillis),
	)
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

// checkRange accepts 0 to limit.
func checkRange(field string, value, limit int64) error {
	if value < 0 || value > limit {
		return fmt.Errorf("%s is %d; give 0 to %d", field, value, limit)
	}
	return nil
}

// checkID accepts the ids of clients, leases and generations.
func checkID(field, id string) error {
	if len(id) < 8 || len(id) > 40 || strings.ContainsFunc(id, func(r rune) bool { return !state.IsAlphanumeric(r) && r != '-' }) {
		return fmt.Errorf("%s must be 8 to 40 letters, digits or hyphens", field)
	}
	return nil
}

func checkOptionalID(field, id string) error {
	if id == "" {
		return nil
	}
	return checkID(field, id)
}

// Receipt answers a report.
type Receipt struct {
	Now  int64 `json:"now_ms"`
	Pace int64 `json:"pace_ms"`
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

// PermitRequest asks whether one call may go ahead.
type PermitRequest struct {
	Instance string       `json:"instance,omitempty"`
	Policy   *state.Patch `json:"policy,omitempty"`
	// Lease is the id for a probe, from a caller that reports in batches.
	Lease string `json:"lease,omitempty"`
}

// Check says what is wrong with the request, or returns nil.
func (p *PermitRequest) Check() error {
	return errors.Join(state.CheckInstance(p.Instance), checkOptionalID("lease", p.Lease))
}

// Permit answers a PermitRequest.
type Permit struct {
	Allowed    bool         `json:"allowed"`
	Permit     string       `json:"permit"`
	Probe      bool         `json:"probe"`
	Reason     state.Reason `json:"reason"`
	RetryAfter int64        `json:"retry_after_ms"`
	View       *state.View  `json:"view,omitempty"`
}

// Ticket is what a permit's text holds. The instance is there so that an
// outcome that leaves it out does not make a second member of the same caller.
type Ticket struct{ Generation, ID, Instance string }

func (t Ticket) String() string {
	return strings.TrimSuffix(t.Generation+"."+t.ID+"."+base64.RawURLEncoding.EncodeToString([]byte(t.Instance)), ".")
}

// ParseTicket undoes [Ticket.String].
func ParseTicket(permit string) (Ticket, error) {
	generation, rest, _ := strings.Cut(permit, ".")
	id, encoded, _ := strings.Cut(rest, ".")
	instance, _ := base64.RawURLEncoding.DecodeString(encoded)
	t := Ticket{generation, id, string(instance)}
	if t.String() != permit || errors.Join(checkID("", generation), checkID("", id), state.CheckInstance(t.Instance)) != nil {
		return Ticket{}, errors.New("permit is not one that the permits route gave out; send it back unchanged")
	}
	return t, nil
}

// Outcome reports one call.
type Outcome struct {
	Outcome    string  `json:"outcome"`
	Instance   string  `json:"instance,omitempty"`
	Permit     string  `json:"permit,omitempty"`
	Duration   float64 `json:"duration_ms,omitempty"`
	RetryAfter float64 `json:"retry_after_ms,omitempty"`
}
