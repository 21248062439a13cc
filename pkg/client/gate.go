package client

import (
	"math/rand/v2"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// gate is the core's decision, in the form that calls read without a lock.
// A timer replaces it when it runs out, so a call never reads the clock to pass it.
type gate struct {
	core.Decision
	faults   Faults
	observer *adapter.Observer
	// simple is set when a call needs nothing but counting, and perhaps permits. free is set when it needs no permits either.
	simple, free bool
	// Each of these is the refusal of one of the decision's steps, and is nil if that step refuses nobody.
	blocked, probing, ramping, full *RefusedError
	// replaced is closed when the breaker has a newer gate.
	replaced chan struct{}
}

func (b *Breaker) newGate(d core.Decision) *gate {
	g := &gate{Decision: d, faults: b.faults, observer: b.client.observer.Load(), replaced: make(chan struct{})}
	g.simple = !d.AwaitsView && d.Refusal == "" && !d.Nests && !d.Prompt && d.Timeout+d.Slow+d.Bulkhead == 0 && g.faults == Faults{} && g.observer == nil
	g.free = g.simple && !d.Limited
	if d.Refusal != "" {
		g.blocked = b.newRefusal(d.Refusal, d.Until, endlessHint)
	}
	if d.Probing {
		g.probing = b.newRefusal(state.RefusedProbing, 0, soonHint)
	}
	if d.Ramp > 0 {
		g.ramping = b.newRefusal(state.RefusedRamp, 0, min(max(time.Millisecond, state.Duration(d.Ramp)/10), time.Second))
	}
	if d.Bulkhead > 0 {
		g.full = b.newRefusal(state.RefusedBulkhead, 0, soonHint)
	}
	return g
}

// losesDraw reports, by chance, whether a call is outside the share that a ramp admits.
func (g *gate) losesDraw(c *Client) bool {
	return g.Ramp > 0 && rand.Float64() >= state.RampShare(g.Ramp, g.RampEnds-c.now())
}

// demand is the permits that a call on these terms needs.
func (g *gate) demand(terms *adapter.Terms) core.Demand {
	if g.MaxCost == 0 {
		return core.Demand{Priority: terms.Priority, Cost: 1}
	}
	return core.Demand{Priority: terms.Priority, Cost: terms.Cost}
}
