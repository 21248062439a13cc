package client

import (
	"context"
	"errors"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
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
	if outcome == Failure && c.probe != nil && c.probe.hurried && c.ctx.Err() != nil {
		outcome = Ignored
	}
	if g.timeout > 0 && took >= g.timeout && !errors.Is(c.ctx.Err(), context.Canceled) {
		outcome = Failure
	}
	if outcome == Success && c.weight > 0 {
		b.tally.observe(took, c.weight)
	}
	slow := g.slow > 0 && took >= g.slow && outcome != Ignored
	if outcome == Success && !slow && c.probe == nil && !c.shadowed && !g.unattended && b.gate.Load() == g {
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
		o.Failures, o.Run, o.RetryAfter = 1, 1, min(max(0, retryAfter.Milliseconds()), protocol.MaxMillis)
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
