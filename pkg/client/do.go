package client

import (
	"context"
	"sync/atomic"
)

// Do runs fn unless the breaker refuses, and returns its error or the refusal.
// fn runs on the caller's goroutine, and should honour the context it is given.
// A panic counts as a failure and continues. If ctx is already done, Do returns
// its error and counts nothing. A call that needs a permit may first wait for one.
func (b *Breaker) Do(ctx context.Context, fn func(context.Context) error) error {
	var c call
	return b.run(ctx, &c, fn)
}

func (b *Breaker) run(ctx context.Context, c *call, fn func(context.Context) error) error {
	if fn == nil {
		return errNilFunction
	}
	if err := b.admit(ctx, c); err != nil {
		return err
	}
	defer c.end()
	err := fn(c.ctx)
	c.judge(err)
	return err
}

// Call is [Breaker.Do] for a function that returns a value.
func Call[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error)) (T, error) {
	var c call
	return runValue(ctx, b, &c, fn)
}

func runValue[T any](ctx context.Context, b *Breaker, c *call, fn func(context.Context) (T, error)) (value T, err error) {
	if fn == nil {
		return value, errNilFunction
	}
	err = b.run(ctx, c, func(ctx context.Context) (err error) {
		value, err = fn(ctx)
		return err
	})
	return value, err
}

// Permit is an admitted call, for code that cannot be wrapped in a function.
// Make the call with its Context, then call Done. Its methods are safe for
// concurrent use, and on nil.
type Permit struct {
	// stages is atomic because a mutex would move every permit to the heap.
	stages atomic.Uint32
	call   call
}

// The stages of a permit. Its call ends when it has been through all three.
const (
	judging = 1 << iota
	judged
	done
)

// Allow admits one call, or returns the refusal and a permit that does nothing.
func (b *Breaker) Allow(ctx context.Context) (permit *Permit, err error) {
	// Just small enough to inline, which keeps the permit on the caller's stack.
	permit = new(Permit)
	err = b.admit(ctx, &permit.call)
	return
}

// Context returns the context for the call, with the policy's CallTimeout.
func (p *Permit) Context() context.Context {
	if p == nil || p.call.ctx == nil {
		return context.Background()
	}
	return p.call.ctx
}

// Verdict gives the outcome before the call is over, as a stream does once it
// is established. The call keeps its bulkhead slot and its deadline until Done.
// Only the first verdict counts.
func (p *Permit) Verdict(err error) {
	if p.beginVerdict() {
		defer p.reach(judged)
		p.call.judge(err)
	}
}

// Done ends the call, with err as its verdict unless it has one. A second Done does nothing.
func (p *Permit) Done(err error) {
	defer p.reach(done)
	p.Verdict(err)
}

// Finish is Done for a caller that knows what the call proved, whatever error it
// had. The classifier is not asked. Running past CallTimeout is still a failure.
func (p *Permit) Finish(outcome Outcome) {
	defer p.reach(done)
	p.conclude(verdict{outcome: outcome})
}

func (p *Permit) conclude(v verdict) {
	if p.beginVerdict() {
		defer p.reach(judged)
		if p.call.open {
			p.call.conclude(v)
		}
	}
}

// beginVerdict reports whether this verdict is the first.
func (p *Permit) beginVerdict() bool {
	return p != nil && p.call.breaker != nil && p.stages.Or(judging)&judging == 0
}

func (p *Permit) reach(stage uint32) {
	if p == nil {
		return
	}
	if before := p.stages.Or(stage); before&stage == 0 && before|stage == judging|judged|done {
		p.call.end()
	}
}
