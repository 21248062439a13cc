package client

import (
	"context"
	"sync/atomic"
	"time"
)

// Do runs fn unless the breaker refuses, and returns its error or the refusal.
// fn runs on the caller's goroutine, and should honour the context it is given.
// A panic counts as a failure and continues. If ctx is already done, Do returns
// its error and counts nothing.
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
func (p *Permit) Verdict(err error) { p.settle(err, false) }

// Done ends the call, with err as its verdict unless it has one. A second Done does nothing.
func (p *Permit) Done(err error) { p.settle(err, true) }

func (p *Permit) settle(err error, last bool) {
	if p == nil || p.call.breaker == nil {
		return
	}
	if last {
		defer p.reach(done)
	}
	if p.stages.Or(judging)&judging == 0 {
		defer p.reach(judged)
		p.call.judge(err)
	}
}

func (p *Permit) reach(stage uint32) {
	if before := p.stages.Or(stage); before&stage == 0 && before|stage == judging|judged|done {
		p.call.end()
	}
}

// bulkheadPoll is how often Wait looks for a free slot; signalling would tax every call.
const bulkheadPoll = 5 * time.Millisecond

// Wait blocks until the breaker admits calls or wants a probe, so that a worker
// can hold its queue through an outage. It reserves nothing: the next call can
// still be refused. It fails if ctx ends, or the client closes, first.
func (b *Breaker) Wait(ctx context.Context) error {
	if b == nil || b.client == nil {
		return errNilBreaker
	}
	if ctx == nil {
		return errNilContext
	}
	for {
		g := b.gate.Load()
		var again <-chan time.Time
		switch {
		case g.shadow, g.mode == bypassing:
			return nil
		case g.mode == refusing, g.mode == starting:
		case g.mode == ramping && !g.admitsByChance(b.client.now()):
			again = time.After(g.refusal.hint)
		case g.bulkhead > 0 && b.inFlight.Load() >= g.bulkhead:
			again = time.After(bulkheadPoll)
		default:
			return nil
		}
		select {
		case <-g.replaced:
		case <-again:
		case <-ctx.Done():
			return ctx.Err()
		case <-b.client.running.Done():
			return errClosed
		}
	}
}
