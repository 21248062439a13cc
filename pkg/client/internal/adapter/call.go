package adapter

import "context"

// Package client sets these once, as it is initialized. It imports this package, so they cannot name its types.
var (
	// Adapt takes a *client.Permit that has just been given.
	Adapt func(permit interface{ Context() context.Context }) Call
	// Observe takes a *client.Client, and replaces its observer.
	Observe func(client interface{ Flush(context.Context) error }, observer Observer)
)

// Call is what an adapter can do with a permit, besides the permit's own methods.
type Call interface {
	// IsTrial reports whether the call tests a circuit that is not closed: a probe, or one of the few that the service permits.
	IsTrial() bool
	// ProvesNothing has the call ignored if it succeeds, as a liveness check should be. Its failure still counts.
	ProvesNothing()
	// Fail is Permit.Verdict with the adapter's name for the kind of failure, if it has one.
	Fail(err error, kind string)
	// Release ends the call. One that has no verdict by now has panicked.
	Release()
	// Replying says that the answer has begun, and leaves the verdict to the rest of it.
	// A finite reply is expected to end, so waiting on it is no sign of health.
	Replying(finite bool) Reply
}

// Reply is an answer that arrives in parts: a body, rows or messages. Its methods are safe for concurrent use.
type Reply interface {
	// Waiting and Received go around each wait for a part.
	Waiting()
	Received()
	// Abandon gives the verdict on a reply that is about to be closed, so that a read which that interrupts is no break.
	Abandon()
	// End releases the call after a reply that was complete, or that its caller gave up.
	End()
	// Broke releases the call after a reply that failed.
	Broke(err error, kind string)
}

// Observer is told what became of each call, with the call's context. It must not block.
type Observer func(context.Context, Observation)

// Observation is what became of one call.
type Observation struct {
	// State is the one under which the call was decided. Verdict is success, failure, ignored or refused.
	Name, State, Verdict string
	// Reason is that of a refusal, or of one that shadow mode withheld. Kind is that of a failure.
	Reason, Kind string
}
