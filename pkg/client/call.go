package client

import (
	"context"
	"errors"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// Outcome is what a call says about the dependency's health.
type Outcome int

// The outcomes.
const (
	// Failure counts against the dependency.
	Failure Outcome = iota
	// Success means that it answered, even if the answer was no.
	Success
	// Ignored says nothing either way.
	Ignored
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
	for asked := false; ; c.gate = b.gate.Load() {
		g := c.gate
		switch {
		case g.mode == starting:
			select {
			case <-g.replaced:
				continue
			case <-c.ctx.Done():
				return nil, 0, c.ctx.Err()
			}
		case g.mode == refusing, g.mode == probingFleet && asked, g.mode == ramping && !g.admitsByChance(b.client.now()):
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

// judge gives the verdict on a call that returned err.
func (c *call) judge(err error) {
	b := c.breaker
	if err == nil && c.began == 0 && c.open && c.gate.plain && c.probe == nil && b.gate.Load() == c.gate {
		c.succeed()
	} else if c.open {
		c.conclude(c.classify(err, b.options.classify), retryAfterOf(err))
	}
}

func (c *call) succeed() {
	c.open, c.outcome = false, Success
	c.stripe.succeeded.Add(1)
	c.breaker.touch()
}

func (c *call) classify(err error, classifier func(error) Outcome) Outcome {
	switch {
	case err == nil:
		return Success
	case errors.Is(err, ErrRefused), errors.Is(c.ctx.Err(), context.Canceled):
		return Ignored
	case errors.Is(err, context.DeadlineExceeded), c.ctx.Err() != nil:
		return Failure
	case errors.Is(err, context.Canceled):
		return Ignored
	case classifier != nil:
		return classifier(err)
	}
	return Failure
}

func retryAfterOf(err error) time.Duration {
	type hinted interface {
		error
		RetryAfter() time.Duration
	}
	if hint, ok := errors.AsType[hinted](err); ok {
		return hint.RetryAfter()
	}
	return 0
}

// conclude records a verdict. Only a quick success avoids the breaker's lock.
func (c *call) conclude(outcome Outcome, retryAfter time.Duration) {
	b, g := c.breaker, c.gate
	var took time.Duration
	if c.began > 0 {
		took = b.client.elapsed() - c.began
	}
	if g.timeout > 0 && took >= g.timeout && !errors.Is(c.ctx.Err(), context.Canceled) {
		outcome = Failure
	}
	if outcome == Success && c.weight > 0 {
		b.tally.observe(took, c.weight)
	}
	slow := g.slow > 0 && took >= g.slow && outcome != Ignored
	if outcome == Success && !slow && c.probe == nil && !c.shadowed && b.gate.Load() == g {
		c.succeed()
		return
	}

	c.open, c.outcome = false, outcome
	var o state.Outcomes
	switch outcome {
	case Success:
		o.Successes = 1
	case Ignored:
		o.Ignored = 1
	default:
		o.Failures, o.Run, o.RetryAfter = 1, 1, min(max(0, retryAfter.Milliseconds()), wire.MaxMillis)
	}
	if slow {
		o.Slow = 1
	}
	b.record(g, c.probe, c.shadowed, o)
}

func (b *Breaker) record(admitted *gate, p *probe, shadowed bool, o state.Outcomes) {
	b.update(func() {
		b.recorded.Add(o.Counts)
		switch {
		case p != nil && p.fleetLease != "":
		case shadowed || admitted.fleetEpoch != b.epoch:
			b.queueForFleet(state.Outcomes{Counts: o.AsStale()})
		default:
			b.queueForFleet(o)
		}
		if p != nil && p.localLease != "" {
			b.local.Settle(b.localStep(), p.localLease, o)
		} else if p == nil && !shadowed && admitted.localEpoch == b.local.Transitions {
			b.feedLocal(o)
		}
	})
	b.touch()
	if p != nil {
		b.reportProbe(p, o)
	}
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
