package client

import (
	"context"
	"errors"
	"time"

	"github.com/breakerd/breakerd/internal/sequel"
	"github.com/breakerd/breakerd/internal/state"
)

var (
	errNilBreaker  = errors.New("breakerd: the breaker is nil")
	errNilContext  = errors.New("breakerd: the context is nil")
	errNilFunction = errors.New("breakerd: the function is nil")
)

// call is one call from admission to release. It lives on the caller's stack.
type call struct {
	breaker *Breaker
	gate    *gate
	stripe  *stripe
	ctx     context.Context
	cancel  context.CancelFunc
	// began is set if the call is timed. weight is how many calls its latency stands for.
	began  time.Duration
	weight uint32
	// holdsSlot is set while the call counts toward the bulkhead.
	holdsSlot bool
	// shadowed marks a call that would have been refused.
	shadowed bool
	// open is set from admission until the verdict.
	open    bool
	outcome Outcome
	probe   *probe
}

// admit decides a call. Unless it returns an error, the caller must defer c.end.
func (b *Breaker) admit(ctx context.Context, c *call) error {
	if b == nil || b.client == nil {
		return errNilBreaker
	}
	if ctx == nil {
		return errNilContext
	}
	g := b.gate.Load()
	c.breaker, c.gate, c.ctx, c.stripe = b, g, ctx, b.tally.stripe(c)
	if g.mode == bypassing {
		return nil
	}
	// A call that is over before it starts says nothing about the dependency.
	if err := ctx.Err(); err != nil {
		return err
	}
	if !g.plain {
		return c.negotiate()
	}
	c.begin()
	return nil
}

func (c *call) begin() {
	b := c.breaker
	c.open = true
	if c.weight = b.tally.start(c.stripe); c.weight > 0 {
		c.began = b.client.elapsed()
	}
	b.touch()
}

// negotiate admits a call through a gate that is not plain.
func (c *call) negotiate() error {
	refusal, code, err := c.seekEntry()
	if refusal != nil {
		c.stripe.refused[code].Add(1)
		c.breaker.touch()
		if c.shadowed = c.gate.shadow; !c.shadowed {
			err = refusal
		}
	}
	if refusal != nil && c.probe != nil {
		c.breaker.reportProbe(c.probe, state.Outcomes{Counts: state.Counts{Ignored: 1}})
		c.probe = nil
	}
	if err != nil {
		c.release()
		return err
	}

	g := c.gate
	if c.open = true; c.probe == nil && !c.shadowed {
		c.begin()
	}
	if c.weight == 0 && (g.timeout > 0 || g.slow > 0) {
		c.began = c.breaker.client.elapsed()
	}
	if g.timeout > 0 {
		c.ctx, c.cancel = context.WithTimeout(c.ctx, g.timeout)
	}
	if g.faults != (Faults{}) {
		return c.injectFaults()
	}
	return nil
}

// seekEntry follows the gate through its changes until it admits or refuses the call.
func (c *call) seekEntry() (*RefusedError, reasonCode, error) {
	b := c.breaker
	for waited, asked := false, false; ; c.gate = b.gate.Load() {
		g := c.gate
		switch {
		case g.mode == starting && !waited:
			var err error
			if waited, err = g.awaitStart(c.ctx); err != nil {
				return nil, 0, err
			}
			continue
		case g.mode == refusing, g.mode == probingFleet && asked, g.mode == ramping && !g.admitsByChance(b.client.now()) && !sequel.Is(c.ctx):
			return g.refusal, g.reason, nil
		case g.bulkhead > 0 && !c.holdsSlot && !c.takeSlot():
			return g.full, codeBulkhead, nil
		case g.mode == probingLocally:
			if !c.probeLocally() {
				continue
			}
		case g.mode == probingFleet:
			asked = true
			if granted, err := c.probeForFleet(); err != nil {
				return nil, 0, err
			} else if !granted {
				continue
			}
		}
		return nil, 0, nil
	}
}

// awaitStart waits for the next gate. It gives up in time to leave a call most of its deadline.
func (g *gate) awaitStart(ctx context.Context) (gaveUp bool, err error) {
	var impatient <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		impatient = time.After(time.Until(deadline) / 4)
	}
	select {
	case <-g.replaced:
		return false, nil
	case <-impatient:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// takeSlot never overshoots, so a refused call cannot cause another's refusal.
func (c *call) takeSlot() bool {
	inFlight := &c.breaker.inFlight
	for n := inFlight.Load(); n < c.gate.bulkhead; n = inFlight.Load() {
		if c.holdsSlot = inFlight.CompareAndSwap(n, n+1); c.holdsSlot {
			return true
		}
	}
	return false
}

// end releases the call. One that has no verdict by now has panicked.
func (c *call) end() {
	if c.open {
		c.conclude(Failure, 0)
	}
	c.release()
}

func (c *call) release() {
	if c.cancel != nil {
		c.cancel()
	}
	if c.holdsSlot {
		c.holdsSlot = false
		c.breaker.inFlight.Add(-1)
	}
}
