package client

import (
	"context"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// creditFor is how long the permits of a step that must run are still sought, after it has run without them.
const creditFor = time.Minute

// patience is how much longer the call may wait for the service. That leaves it most of its deadline.
func (c *call) patience(a *admission) time.Duration {
	now := c.breaker.client.elapsed()
	if a.patientUntil == 0 {
		a.patientUntil = now + c.withinDeadline(longestWait, 4)
	}
	return max(0, a.patientUntil-now)
}

// withinDeadline shortens a wait to one of so many parts of the time that the call has left.
func (c *call) withinDeadline(wait, parts time.Duration) time.Duration {
	if deadline, has := c.ctx.Deadline(); has {
		return min(wait, time.Until(deadline)/parts)
	}
	return wait
}

func (c *call) awaitService(a *admission, ready <-chan struct{}) (gaveUp bool, err error) {
	return c.await(ready, c.patience(a))
}

func (c *call) await(ready <-chan struct{}, limit time.Duration) (gaveUp bool, err error) {
	select {
	case <-ready:
		return false, nil
	case <-time.After(limit):
	case <-c.breaker.client.running.Done():
	case <-c.ctx.Done():
	}
	return true, c.ctx.Err()
}

// seekPermits pays for a limited call, if need be after a wait. With no refusal or error, the call must meet the gate again.
func (c *call) seekPermits(a *admission) (*RefusedError, error) {
	b, demand := c.breaker, c.gate.demand(a.terms)
	// After a pause the timer that ends the permits may be overdue.
	if a.paid = b.touched.Load() && b.spend(demand); a.paid {
		return nil, nil
	}
	var answer core.Answer
	var place *core.Waiter
	var mayWait time.Duration
	b.update(func(now int64) {
		if a.waitUntil == 0 {
			a.waitUntil = now + c.maxWait(a.terms).Milliseconds()
		}
		demand.WaitUntil, mayWait = a.waitUntil, state.Duration(max(0, a.waitUntil-now))
		answer, place = b.core.Request(now, demand)
	})
	if a.terms.MustRun { // its place in the queue takes the permits when they come
		a.paid = true
		return nil, nil
	}
	if place != nil {
		c.release() // a call that waits is not running
		_, err := c.await(place.Ready, mayWait+c.patience(a))
		if b.update(func(now int64) { answer = b.core.Leave(now, place) }); err != nil {
			return nil, err
		}
	}
	if a.paid = answer.Granted; answer.Refusal == "" {
		return nil, nil
	}
	return b.newRefusal(answer.Refusal, answer.RetryAt, soonHint), nil
}

// maxWait is how long from now an ask is still of use to the call.
func (c *call) maxWait(terms *adapter.Terms) time.Duration {
	switch g := c.gate; {
	case terms.MustRun:
		return creditFor
	case g.Shadow, g.State == state.Open:
		return 0
	default:
		return c.withinDeadline(state.Duration(g.MaxWait), 2)
	}
}

// Wait blocks until the breaker admits calls, or until it is this process's turn to ask for a permit, so that a
// worker can hold its queue through an outage. It heeds the context's priority and cost. It reserves nothing:
// the next call can still be refused. It fails if ctx ends, or the client closes, first.
func (b *Breaker) Wait(ctx context.Context) error {
	if b == nil || b.client == nil {
		return errNilBreaker
	}
	if ctx == nil {
		return errNilContext
	}
	for terms := adapter.TermsOf(ctx); ; {
		g := b.gate.Load()
		if g.Shadow || b.client.disabled {
			return nil
		}
		if err := b.checkTerms(terms, g.MaxCost); err != nil {
			return err
		}
		var lookAgain <-chan time.Time
		var slotFreed <-chan struct{}
		switch wait := b.untilNextChance(g, terms); {
		case g.AwaitsView, g.blocked != nil, g.ProbeOut:
		case wait > 0:
			lookAgain = time.After(wait)
		case g.losesDraw(b.client):
			lookAgain = time.After(g.ramping.hint)
		default:
			if slotFreed = b.bulkhead.whenFree(g.Bulkhead); slotFreed == nil {
				return nil
			}
		}
		select {
		case <-g.replaced:
		case <-lookAgain:
		case <-slotFreed:
		case <-ctx.Done():
			return ctx.Err()
		case <-b.client.running.Done():
			return errClosed
		}
	}
}

// untilNextChance is how long a call would be refused from memory for want of permits. It is
// at most a second, since permits can come sooner: after a disconnection, or for another priority.
func (b *Breaker) untilNextChance(g *gate, terms *adapter.Terms) (wait time.Duration) {
	if g.Limited {
		b.update(func(now int64) { wait = state.Duration(b.core.NextChance(now, g.demand(terms)) - now) })
	}
	return min(wait, time.Second)
}
