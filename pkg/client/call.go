package client

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
	"github.com/breakerd/breakerd/pkg/client/internal/counter"
)

var (
	errNilBreaker  = errors.New("breakerd: the breaker is nil")
	errNilContext  = errors.New("breakerd: the context is nil")
	errNilFunction = errors.New("breakerd: the function is nil")
)

// touchDoubt is well over the time between two collections, and so over the age of touchedAt.
const touchDoubt = 500 * time.Millisecond

// call is one call from admission to release. It lives on the caller's stack.
type call struct {
	breaker *Breaker
	gate    *gate
	ctx     context.Context
	cancel  context.CancelFunc
	// group and number place the call among those that are running. A probe has neither, nor has a call that was not admitted.
	group  *counter.Group
	number int64
	probe  *probe
	// refusedFor is set if the call was refused or, in shadow mode, would have been.
	refusedFor *RefusedError
	// over is set when a call that lets inner calls through has ended; see nestedKey.
	over *atomic.Bool
	// began is set if the call is timed. weight is how many calls its latency stands for.
	began  time.Duration
	weight uint32
	// holdsSlot is set while the call counts toward the bulkhead.
	holdsSlot bool
	// shadowed marks a call that would have been refused, and unguarded one that is neither decided nor counted.
	shadowed, unguarded bool
	// excused marks a call that would have been refused, but must run; see [adapter.MustRun]. It is evidence for no circuit.
	excused bool
	// open is set from admission until the verdict.
	open    bool
	outcome Outcome
}

// nestedKey marks the context of a probe, or of a call that won a draw. An inner call on the same
// breaker is part of that call. Refusing it would make every probe prove nothing, and the circuit would never close.
type nestedKey struct{ breaker *Breaker }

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
	// Only the first call after a pause looks at the clock, so a busy breaker pays nothing for this.
	if !b.touched.Load() {
		if err := b.client.awaitFreshView(ctx); err != nil {
			return err
		}
		c.gate = b.gate.Load()
	}
	if !c.gate.plain {
		return c.negotiate()
	}
	c.begin()
	return nil
}

func (c *call) begin() {
	b := c.breaker
	c.open = true
	c.group, c.number = b.counter.Start()
	if c.weight = b.counter.Weight(c.number); c.weight > 0 || c.mayBeHurried() {
		c.began = b.client.elapsed()
	}
	b.touch()
}

// mayBeHurried reports whether the call has a deadline that could prove too short to say anything.
// A busy breaker knows roughly what time it is, which spares most calls a reading of the clock.
func (c *call) mayBeHurried() bool {
	if c.gate.FairDeadline == 0 {
		return false
	}
	b := c.breaker
	deadline, has := c.ctx.Deadline()
	return has && (!b.touched.Load() || deadline.Sub(b.client.born)-time.Duration(b.touchedAt.Load()) < state.Duration(c.gate.FairDeadline)+touchDoubt)
}

// negotiate admits a call through a gate that is not plain.
func (c *call) negotiate() error {
	b := c.breaker
	if c.unguarded = c.isNested(); c.unguarded {
		return nil
	}
	refusal, reason, err := c.seekEntry()
	if c.excused = refusal != nil && adapter.IsMustRun(c.ctx); refusal != nil && !c.excused {
		b.counter.Refuse(reason)
		b.touch()
		c.refusedFor = refusal
		if c.shadowed = c.gate.Shadow; !c.shadowed {
			err = refusal
			c.observe("refused", "")
		}
	}
	if refusal != nil && c.probe != nil {
		b.reportProbe(c.probe, state.Outcomes{Counts: state.Counts{Ignored: 1}}, "")
		c.probe = nil
	}
	if err != nil {
		c.release()
		return err
	}
	return c.enter()
}

func (c *call) isNested() bool {
	if c.gate.refusal == nil || c.gate.Reason == state.RefusedForced {
		return false
	}
	over, ok := c.ctx.Value(nestedKey{c.breaker}).(*atomic.Bool)
	return ok && !over.Load()
}

// enter starts an admitted call under the gate's limits.
func (c *call) enter() error {
	b, g := c.breaker, c.gate
	if c.open = true; c.probe != nil {
		b.watchProbe(c.probe, g)
	} else if !c.shadowed && !c.excused {
		c.begin()
	}
	if c.began == 0 && (g.Timeout > 0 || g.Slow > 0 || c.mayBeHurried()) {
		c.began = b.client.elapsed()
	}
	if g.refusal != nil {
		c.over = new(atomic.Bool)
		c.ctx = context.WithValue(c.ctx, nestedKey{b}, c.over)
	}
	if g.Timeout > 0 {
		c.ctx, c.cancel = context.WithTimeout(c.ctx, state.Duration(g.Timeout))
	}
	if g.faults != (Faults{}) {
		return c.injectFaults()
	}
	return nil
}

// seekEntry follows the gate through its changes until it admits or refuses the call.
func (c *call) seekEntry() (refusal *RefusedError, reason int, err error) {
	b := c.breaker
	for waited, asked := false, false; ; c.gate = b.gate.Load() {
		switch g := c.gate; {
		case g.refuses, g.Action == core.Ask && asked, g.Action == core.Draw && !adapter.IsLaterStep(c.ctx) && !g.draw(b.client):
			return g.refusal, g.reason, nil
		case g.Action == core.Wait && !waited:
			if waited, err = awaitBriefly(c.ctx, g.replaced); err != nil {
				return nil, 0, err
			}
			continue
		case g.Bulkhead > 0 && !c.holdsSlot:
			if c.holdsSlot = b.bulkhead.take(g.Bulkhead); !c.holdsSlot {
				return g.full, bulkheadReason, nil
			}
		}
		if action := c.gate.Action; action != core.Ask && action != core.Probe {
			return nil, 0, nil
		}
		asked = asked || c.gate.Action == core.Ask
		if granted, err := c.seekProbe(); granted || err != nil {
			return nil, 0, err
		}
	}
}

// awaitBriefly waits for ready, but gives up in time to leave a call most of its deadline.
func awaitBriefly(ctx context.Context, ready <-chan struct{}) (gaveUp bool, err error) {
	var tooLong <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		tooLong = time.After(time.Until(deadline) / 4)
	}
	select {
	case <-ready:
		return false, nil
	case <-tooLong:
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// end releases the call. One that has no verdict by now has panicked.
func (c *call) end() {
	if c.open {
		c.conclude(verdict{outcome: Failure, kind: kindPanic})
	}
	c.release()
}

func (c *call) release() {
	if c.cancel != nil {
		c.cancel()
	}
	if c.over != nil {
		c.over.Store(true)
	}
	if c.holdsSlot {
		c.holdsSlot = false
		c.breaker.bulkhead.giveBack()
	}
}
