package client

import (
	"errors"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// ErrRefused matches every refusal, with [errors.Is]. A refused call was not made.
var ErrRefused = errors.New("breakerd: call refused")

// Reason says why a call was refused.
type Reason string

// The reasons for a refusal.
const (
	// ReasonOpen means that the fleet's circuit is open.
	ReasonOpen = Reason(state.RefusedOpen)
	// ReasonForcedOpen means that an operator has forced it open.
	ReasonForcedOpen = Reason(state.RefusedForced)
	// ReasonHalfOpen means that another call is the probe or, in adaptive mode, that the permits of a limited circuit are spent.
	ReasonHalfOpen = Reason(state.RefusedProbing)
	// ReasonRamp means that the circuit has recovered and admits only a share of calls so far.
	ReasonRamp = Reason(state.RefusedRamp)
	// ReasonLocalOpen means that this process's own circuit is open.
	ReasonLocalOpen = Reason(state.RefusedLocally)
	// ReasonBulkhead means that MaxConcurrent calls are in flight.
	ReasonBulkhead = Reason(state.RefusedBulkhead)
	// ReasonRateLimit means that the fleet has spent its RateLimit for now. The dependency may be healthy.
	ReasonRateLimit = Reason(state.RefusedQuota)
)

// The waits that are suggested when admission may resume at any moment, and when nothing says that it will.
const (
	soonHint    = 100 * time.Millisecond
	endlessHint = 30 * time.Second
)

// RefusedError is a refusal. Many calls share one, so do not change it.
type RefusedError struct {
	Name   string
	Reason Reason

	// until is when admission may resume. Where that is unknown, hint stands in.
	until time.Time
	hint  time.Duration
	// position is the reason's in [state.Reasons].
	position int
}

// newRefusal takes the end of the refusal on the core's clock, or 0.
func (b *Breaker) newRefusal(reason state.Reason, until int64, hint time.Duration) *RefusedError {
	refusal := &RefusedError{Name: b.name, Reason: Reason(reason), hint: hint, position: slices.Index(state.Reasons[:], reason)}
	if until > 0 {
		refusal.until = b.client.born.Add(state.Duration(until - 1))
	}
	return refusal
}

func (e *RefusedError) Error() string {
	return "breakerd: " + e.Name + " refused the call: " + string(e.Reason)
}

// Unwrap returns [ErrRefused].
func (e *RefusedError) Unwrap() error { return ErrRefused }

// RetryAfter is how long from now it is worth waiting before another try.
func (e *RefusedError) RetryAfter() time.Duration {
	if e.until.IsZero() {
		return e.hint
	}
	return max(0, time.Until(e.until))
}
