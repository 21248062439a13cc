package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

var (
	errNilBreaker  = errors.New("breakerd: the breaker is nil")
	errNilContext  = errors.New("breakerd: the context is nil")
	errNilFunction = errors.New("breakerd: the function is nil")
)

// admit decides a call. Unless it returns an error, the caller must defer c.end.
func (b *Breaker) admit(ctx context.Context, c *call) error {
	if b == nil || b.client == nil {
		return errNilBreaker
	}
	if ctx == nil {
		return errNilContext
	}
	c.breaker, c.gate, c.ctx = b, b.gate.Load(), ctx
	if c.unguarded = b.client.disabled; c.unguarded {
		return nil
	}
	// A call that is over before it starts says nothing about the dependency.
	if err := ctx.Err(); err != nil {
		return err
	}
	// Only the first call after a pause looks at the clock, so a busy breaker pays nothing for that.
	if b.touched.Load() && (c.gate.free && !sawBadTerms.Load() || c.gate.simple && c.passesAtOnce()) {
		c.begin()
		return nil
	}
	return c.negotiate()
}

// passesAtOnce reports whether the call's terms are good, and has it spend the permits that it needs if they are held.
func (c *call) passesAtOnce() bool {
	terms := adapter.TermsOf(c.ctx)
	if terms.BadPriority != nil || state.CheckCost(terms.Cost, c.gate.MaxCost) != nil {
		return false
	}
	return !c.gate.Limited || terms.Paid || c.breaker.spend(c.gate.demand(terms))
}

func (b *Breaker) spend(demand core.Demand) bool {
	b.mu.Lock()
	spent := b.core.Spend(demand)
	b.mu.Unlock()
	return spent
}

// admission is a call on its way through the gate, which can change while it waits.
type admission struct {
	terms *adapter.Terms
	// patientUntil is when the call stops waiting for the service, and waitUntil when its max_wait is over. Each is 0 until it is needed.
	patientUntil time.Duration
	waitUntil    int64
	// probe is the ticket under which it holds the local circuit's probe, if it does.
	probe core.Ticket
	// These say which steps it has been through.
	awaitedView, drawn, paid bool
}

// negotiate admits a call that needs more than counting.
func (c *call) negotiate() error {
	b := c.breaker
	if c.unguarded = c.isNested(); c.unguarded {
		return nil
	}
	a := admission{terms: adapter.TermsOf(c.ctx), probe: core.NoTicket}
	refusal, err := c.seekEntry(&a)
	if (refusal != nil || err != nil) && a.probe != core.NoTicket {
		b.update(func(int64) { b.core.ReturnProbe(a.probe) })
	}
	if c.excused = refusal != nil && a.terms.MustRun; refusal != nil && !c.excused {
		err = c.refuse(refusal)
	}
	if err != nil {
		c.release()
		return err
	}
	return c.enter()
}

func (c *call) isNested() bool {
	if !c.gate.Nests {
		return false
	}
	over, ok := c.ctx.Value(nestedKey{c.breaker}).(*atomic.Bool)
	return ok && !over.Load()
}

// refuse counts a refusal, and returns it unless the call is to be made in shadow mode.
func (c *call) refuse(refusal *RefusedError) error {
	b := c.breaker
	defer b.touch()
	if c.refusedFor, c.shadowed = refusal, c.gate.Shadow; c.shadowed {
		b.update(func(now int64) { b.countRefusals(now, refusal.position, 1, true) })
		return nil
	}
	b.counter.Refuse(refusal.position)
	c.observe("refused", "")
	return refusal
}

// seekEntry follows the gate through its changes until it admits or refuses the call.
func (c *call) seekEntry(a *admission) (*RefusedError, error) {
	b := c.breaker
	if !b.touched.Load() {
		if reconnected := b.client.reconnecting(); reconnected != nil {
			if _, err := c.awaitService(a, reconnected); err != nil {
				return nil, err
			}
		}
	}
	for {
		g := b.gate.Load()
		if c.gate = g; g.AwaitsView && !a.awaitedView {
			var err error
			if a.awaitedView, err = c.awaitService(a, g.replaced); err != nil {
				return nil, err
			}
			continue
		}
		if refusal, err := c.checkTerms(a.terms); refusal != nil || err != nil {
			return refusal, err
		}
		switch wantsProbe := g.Probing && a.probe != g.Ticket; {
		case g.blocked != nil:
			return g.blocked, nil
		case wantsProbe && g.ProbeOut:
			return g.probing, nil
		case wantsProbe:
			b.update(func(int64) {
				if b.core.TakeProbe(g.Ticket) {
					a.probe = g.Ticket
				}
			})
			continue
		case !a.drawn && !a.terms.Paid && !a.terms.MustRun && g.losesDraw(b.client):
			return g.ramping, nil
		case g.Bulkhead > 0 && !c.takeSlot():
			return g.full, nil
		case !g.Limited, a.paid, a.terms.Paid, a.terms.MustRun && g.MaxCost == 0:
			return nil, nil
		}
		a.drawn = true
		if refusal, err := c.seekPermits(a); refusal != nil || err != nil {
			return refusal, err
		}
	}
}

// checkTerms gives an error for a call that no wait could admit. Where an error would break
// a promise to make the call, a cost above the limit is a refusal, which is then overruled.
func (c *call) checkTerms(terms *adapter.Terms) (*RefusedError, error) {
	b := c.breaker
	err := b.checkTerms(terms, c.gate.MaxCost)
	if err == nil {
		return nil, nil
	}
	if terms.MustRun || c.gate.Shadow && b.checkTerms(terms, 0) == nil {
		return b.newRefusal(state.RefusedQuota, 0, soonHint), nil
	}
	c.outcome = Ignored
	return nil, err
}

func (c *call) takeSlot() bool {
	c.holdsSlot = c.holdsSlot || c.breaker.bulkhead.take(c.gate.Bulkhead)
	return c.holdsSlot
}
