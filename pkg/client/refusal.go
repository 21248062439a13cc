package client

import (
	"errors"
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
	// ReasonHalfOpen means that another call is the probe.
	ReasonHalfOpen = Reason(state.RefusedProbing)
	// ReasonRamp means that the circuit has recovered and admits only a share of calls so far.
	ReasonRamp = Reason(state.RefusedRamp)
	// ReasonLocalOpen means that this process's own circuit is open.
	ReasonLocalOpen Reason = "local_open"
	// ReasonBulkhead means that MaxConcurrent calls are in flight.
	ReasonBulkhead Reason = "bulkhead"
)

// reasonCode indexes reasons, and a stripe's refusal counters.
type reasonCode uint8

const (
	codeOpen reasonCode = iota
	codeForced
	codeHalfOpen
	codeRamp
	codeLocalOpen
	codeBulkhead
)

var reasons = [...]Reason{ReasonOpen, ReasonForcedOpen, ReasonHalfOpen, ReasonRamp, ReasonLocalOpen, ReasonBulkhead}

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
