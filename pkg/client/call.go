package client

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/counter"
)

// touchDoubt is well over the time between two collections, and so over the age of touchedAt.
const touchDoubt = 500 * time.Millisecond

// call is one call from admission to release. It lives on the caller's stack.
type call struct {
	breaker *Breaker
	gate    *gate
	ctx     context.Context
	cancel  context.CancelFunc
	// group and number place the call among those that are running. One that was not admitted has neither.
	group  *counter.Group
	number int64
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
	// excused marks a call that would have been refused, but must run; see [adapter.Terms]. It is evidence for no circuit.
	excused bool
	// provesNothing turns a success into an ignored call.
	provesNothing bool
	// open is set from admission until the verdict.
	open    bool
	outcome Outcome
}

// nestedKey marks the context of a call that was admitted while others are refused. An inner call on the
// same breaker is part of that call. Refusing it would make every probe prove nothing, and the circuit would never close.
type nestedKey struct{ breaker *Breaker }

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

// enter starts an admitted call under the gate's limits.
func (c *call) enter() error {
	b, g := c.breaker, c.gate
	if c.open = true; !c.shadowed && !c.excused {
		c.begin()
	}
	if c.began == 0 && (g.Timeout > 0 || g.Slow > 0 || c.mayBeHurried()) {
		c.began = b.client.elapsed()
	}
	if g.Nests {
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
