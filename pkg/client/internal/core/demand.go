package core

import (
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// Demand is one call's need of permits.
type Demand struct {
	// Priority is a position in [state.Priorities].
	Priority int
	Cost     int64
	// WaitUntil is the last moment at which an ask is of use to the call. It gets one even if that has passed.
	WaitUntil int64
}

// Answer is what came of a demand. If it is neither granted nor refused, the decision has changed, and the call must meet it again.
type Answer struct {
	Granted bool
	Refusal state.Reason
	// RetryAt is when it is next worth trying, or 0 if that is not known.
	RetryAt int64
}

// Waiter is a call's place in the queue.
type Waiter struct {
	Demand
	// Ready is closed when [Breaker.Leave] has an answer for the call.
	Ready chan struct{}

	answer   Answer
	resolved bool
	// asked is set while a report that lists the call is out, and passedOver once that has been answered.
	asked, passedOver bool
}

func (w *Waiter) resolve(answer Answer) {
	w.answer, w.resolved = answer, true
	close(w.Ready)
}

// Spend pays for a call from the permits held, if it can. It needs no time, and changes no decision.
func (b *Breaker) Spend(d Demand) bool {
	if !b.permits.spend(d) {
		return false
	}
	b.permits.lanes[d.Priority].offered += d.Cost
	return true
}

// Request answers a call's demand, or else gives it a place in the queue.
func (b *Breaker) Request(now int64, d Demand) (Answer, *Waiter) {
	p, f := &b.permits, b.advance(now)
	if !b.needsPermits(f) {
		return Answer{}, nil
	}
	l := &p.lanes[d.Priority]
	l.offered, b.outbox.calledAt = l.offered+d.Cost, now
	switch {
	case p.isNext(d.Priority) && p.take(now, d):
		return Answer{Granted: true}, nil
	case p.hopeless(now, d, f.state), p.waiters() >= maxWaiters:
		return p.refusal(now, d, f.state), nil
	}
	w := &Waiter{Demand: d, Ready: make(chan struct{})}
	l.waiting = append(l.waiting, w)
	return Answer{}, w
}

// Leave returns a waiting call's answer. If there is none yet, the call gives up its place and is refused.
func (b *Breaker) Leave(now int64, w *Waiter) Answer {
	p, f := &b.permits, b.advance(now)
	if w.resolved {
		return w.answer
	}
	l := &p.lanes[w.Priority]
	l.waiting = slices.DeleteFunc(l.waiting, func(other *Waiter) bool { return other == w })
	return p.refusal(now, w.Demand, f.state)
}

// NextChance returns when a limited call would find permits, or be allowed to ask. That may have passed.
func (b *Breaker) NextChance(now int64, d Demand) int64 {
	p := &b.permits
	if f := b.advance(now); !b.needsPermits(f) || p.isNext(d.Priority) && p.heldFor(d.Priority) >= d.Cost {
		return now
	}
	return p.nextChance(now, d)
}
