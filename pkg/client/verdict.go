package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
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

// verdict is an outcome, with what a failure may add to it.
type verdict struct {
	outcome    Outcome
	kind       string
	retryAfter time.Duration
}

// judge gives the verdict on a call that returned err.
func (c *call) judge(err error) {
	switch {
	case !c.open:
	case err != nil:
		c.conclude(c.verdictOn(err, ""))
	case c.began == 0 && c.group != nil && c.gate.simple:
		c.succeed()
	default:
		c.conclude(verdict{outcome: Success})
	}
}

// succeed counts a success that needs no decision. It takes the breaker's lock only for a call that ran very long.
func (c *call) succeed() {
	c.open, c.outcome = false, Success
	if !c.group.Succeed() {
		c.record(core.Outcomes{Successes: 1})
	}
	c.breaker.touch()
}

// verdictOn reads an error. kind is what an adapter would call it, if one knows.
func (c *call) verdictOn(err error, kind string) verdict {
	v := verdict{outcome: c.classify(err, c.breaker.options.classify)}
	if v.outcome != Success && v.outcome != Ignored {
		v.kind, v.retryAfter = c.kindOf(err, kind), retryAfterOf(err)
	}
	return v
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

// conclude records a verdict.
func (c *call) conclude(v verdict) {
	g := c.gate
	var took time.Duration
	if c.began > 0 {
		took = c.breaker.client.elapsed() - c.began
	}
	outcome, kind := c.judgeTime(v.outcome, took), cmp.Or(v.kind, state.OtherKind)
	if outcome != v.outcome {
		kind = kindTimeout
	}
	if outcome == Success && c.provesNothing {
		outcome = Ignored
	}
	if g.observer != nil {
		defer c.observeOutcome(outcome, kind)
	}
	slow := g.Slow > 0 && took >= state.Duration(g.Slow) && outcome != Ignored
	hung := g.Hang > 0 && took >= state.Duration(g.Hang)
	if outcome == Success && c.weight > 0 && !hung {
		c.breaker.counter.Observe(took, c.weight)
	}
	if outcome == Success && !slow && c.group != nil && !g.Prompt {
		c.succeed()
		return
	}

	c.open, c.outcome = false, outcome
	var o core.Outcomes
	switch outcome {
	case Success:
		o.Successes = 1
	case Ignored:
		o.Ignored = 1
	default:
		o.Failures, o.Kind = 1, kind
		o.RetryAfter = min(max(0, v.retryAfter.Milliseconds()), wire.MaxMillis)
	}
	if slow {
		o.Slow = 1
	}
	c.record(o)
}

// judgeTime corrects a verdict for how long the call was given, and how long it took.
func (c *call) judgeTime(outcome Outcome, took time.Duration) Outcome {
	switch g := c.gate; {
	case g.Timeout > 0 && took >= state.Duration(g.Timeout) && !errors.Is(c.ctx.Err(), context.Canceled):
		return Failure
	case outcome != Failure || c.ctx.Err() == nil:
	case c.began > 0 && took < state.Duration(g.FairDeadline):
		return Ignored
	}
	return outcome
}

// record gives the core a call's outcome, under the breaker's lock.
func (c *call) record(o core.Outcomes) {
	b := c.breaker
	o.Ticket, o.Shadowed = core.NoTicket, c.shadowed
	b.update(func(now int64) {
		if g := c.group; g != nil {
			b.counter.End(g, c.number)
			if b.core.Running = b.counter.Running(); g.Failed {
				return
			}
			o.Ticket, o.WasStuck = g.Ticket, g.Stuck
		}
		b.count(now, o)
	})
	b.touch()
}
