package client

import (
	"context"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// The subpackages reach what applications cannot through package adapter.
func init() {
	adapter.Adapt = func(permit interface{ Context() context.Context }) adapter.Call { return adapt(permit.(*Permit)) }
	adapter.Observe = func(client interface{ Flush(context.Context) error }, observer adapter.Observer) {
		c := client.(*Client)
		c.observer.Store(&observer)
		c.refreshAll()
	}
}

// adapted is a permit as an [adapter.Call].
type adapted struct{ *Permit }

func adapt(p *Permit) adapted {
	// A reply needs to know how much of the call's time is left.
	if c := &p.call; c.open && c.began == 0 {
		c.began = c.breaker.client.elapsed()
	}
	return adapted{p}
}

func (a adapted) IsTrial() bool {
	c := &a.call
	return c.wasAdmitted() && c.gate.State != state.Closed
}

// wasAdmitted reports whether the call runs because the breaker said that it may.
func (c *call) wasAdmitted() bool {
	return c.breaker != nil && !c.unguarded && !c.shadowed && !c.excused
}

func (a adapted) ProvesNothing() { a.call.provesNothing = true }

func (a adapted) Fail(err error, kind string) {
	if a.beginVerdict() {
		defer a.reach(judged)
		if a.call.open {
			a.call.conclude(a.call.verdictOn(err, kind))
		}
	}
}

func (a adapted) Release() {
	defer a.reach(done)
	a.conclude(verdict{outcome: Failure, kind: kindPanic})
}

func (c *call) observeOutcome(outcome Outcome, kind string) {
	switch outcome {
	case Success:
		c.observe("success", "")
	case Ignored:
		c.observe("ignored", "")
	default:
		c.observe("failure", kind)
	}
}

func (c *call) observe(verdict, kind string) {
	if c.gate.observer == nil {
		return
	}
	seen := adapter.Observation{Name: c.breaker.name, State: string(c.gate.State), Verdict: verdict, Kind: kind}
	if c.refusedFor != nil {
		seen.Reason = string(c.refusedFor.Reason)
	}
	(*c.gate.observer)(c.ctx, seen)
}
