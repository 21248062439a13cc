package client

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"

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
	// plain is set when a call needs nothing but counting, and refuses when it needs nothing but a refusal.
	plain, refuses bool
	// refusal is the decision's, which has this place in reasons, and full is the bulkhead's.
	refusal, full *RefusedError
	reason        int
	// untilNext is how much share must yet go by before a call is admitted.
	untilNext atomic.Int64
	// replaced is closed when the breaker has a newer gate.
	replaced chan struct{}
}

func (b *Breaker) newGate(d core.Decision) *gate {
	g := &gate{Decision: d, faults: b.faults, observer: b.client.observer.Load(), refuses: d.Action == core.Refuse, replaced: make(chan struct{})}
	g.plain = d.Action == core.Admit && d.Timeout+d.Slow+d.Bulkhead == 0 && g.faults == Faults{} && g.observer == nil
	g.untilNext.Store(1 + rand.Int64N(state.FullShare))
	if d.Bulkhead > 0 {
		g.full = &RefusedError{Name: b.name, Reason: ReasonBulkhead, hint: bulkheadHint}
	}
	if d.Reason != "" {
		g.reason = slices.Index(reasons[:], Reason(d.Reason))
		g.refusal = &RefusedError{Name: b.name, Reason: Reason(d.Reason), hint: state.Duration(d.RetryHint)}
	}
	if g.refuses && d.State == state.Open && d.Until > 0 {
		g.refusal.until = b.client.born.Add(state.Duration(d.Until - 1))
	}
	return g
}

// mayDraw reports, by chance alone, whether a call would be among the share that is admitted.
// A worker that waits for an open adaptive circuit must try now and then, since its calls are the only probes.
func (g *gate) mayDraw(c *Client) bool {
	if g.Share == 0 {
		return rand.Int64N(state.RandomRange) < state.RampShare(g.Ramp, g.Until-c.now())
	}
	return rand.Int64N(state.FullShare) < max(g.Share, state.FullShare/3)
}

// draw reports whether a call is among the share that is admitted. An adaptive share's calls
// are spaced almost evenly: chance alone would leave long gaps in a trickle, and delay the return.
func (g *gate) draw(c *Client) bool {
	if g.Share == 0 || g.Share == state.FullShare {
		return g.mayDraw(c)
	}
	if g.untilNext.Add(-g.Share) > 0 {
		return false
	}
	g.untilNext.Add(state.FullShare/2 + rand.Int64N(state.FullShare))
	return true
}
