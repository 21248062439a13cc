package client

import (
	"errors"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/counter"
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
	// ReasonHalfOpen means that another call is the probe or, in adaptive mode, that only a share of calls is admitted.
	ReasonHalfOpen = Reason(state.RefusedProbing)
	// ReasonRamp means that the circuit has recovered and admits only a share of calls so far.
	ReasonRamp = Reason(state.RefusedRamp)
	// ReasonLocalOpen means that this process's own circuit is open.
	ReasonLocalOpen Reason = "local_open"
	// ReasonBulkhead means that MaxConcurrent calls are in flight.
	ReasonBulkhead Reason = "bulkhead"
)

// reasons gives each reason its place among a breaker's refusal counters.
var reasons = [counter.Reasons]Reason{bulkheadReason: ReasonBulkhead, ReasonOpen, ReasonForcedOpen, ReasonHalfOpen, ReasonRamp, ReasonLocalOpen}

const bulkheadReason = 0

// RefusedError is a refusal. Many calls share one, so do not change it.
type RefusedError struct {
	Name   string
	Reason Reason

	// until is when admission may resume. Where that is unknown, hint stands in.
	until time.Time
	hint  time.Duration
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
