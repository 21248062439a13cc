package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

const (
	// reviewEvery is how often a reply that goes on is looked at, and reviewTrialEvery that of a call which others are waiting on.
	reviewEvery      = 5 * time.Second
	reviewTrialEvery = time.Second
	// A deadline within nearDeadline is taken as meant to bound the whole reply.
	nearDeadline = time.Minute
	// lateBreakFor is how long after its start a reply that has been counted as a success can add a failure.
	// Without a limit, a routine restart would fail every long-lived stream at once, with no success left in the window.
	lateBreakFor = 30 * time.Second
)

// reply gives the verdict on an answer that arrives in parts. That is normally
// at its end. But a stream may never end, and must not hold a probe or count as hung,
// so a reply that goes on is reviewed on a timer, and is a success once it looks healthy.
type reply struct {
	adapted
	finite bool
	// began is when the call did, and interval is the time between reviews.
	began, interval time.Duration

	mu         sync.Mutex
	timer      *time.Timer
	stopExpiry func() bool
	// waited is the time spent on the dependency, without the caller's own between reads.
	// waitingSince is 0 unless the caller is waiting now.
	waited, waitingSince time.Duration
	// progressed is set if a part has arrived since the last review.
	progressed bool
	// reviewed is set by the first review. The parts before it prove little, since a reply that stalls has usually sent some.
	reviewed bool
	// tooLate is set if the caller came for a part after its context had ended.
	tooLate bool
	// passed is set by a success given before the end, and over by any other verdict.
	passed, over bool
}

func (a adapted) Replying(finite bool) adapter.Reply {
	c := &a.call
	r := &reply{adapted: a, finite: finite, interval: reviewEvery}
	if r.over = c.breaker == nil || c.unguarded || a.stages.Load()&judging != 0; r.over {
		return r
	}
	r.began = c.began
	r.waited = c.breaker.client.elapsed() - r.began
	if a.IsTrial() {
		r.interval = reviewTrialEvery
	}
	// It can take two reviews to see that the caller is idle, and both must come before the call counts as hung.
	if limit := state.Duration(c.gate.Limit()); limit > 0 {
		r.interval = min(r.interval, max(time.Millisecond, (limit-r.waited)/3))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(r.interval, r.review)
	if _, has := c.ctx.Deadline(); has && finite {
		r.stopExpiry = context.AfterFunc(c.ctx, r.expire)
	}
	return r
}

func (r *reply) Waiting() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.waitingSince, r.tooLate = r.call.breaker.client.elapsed(), r.call.ctx.Err() != nil
	}
}

func (r *reply) Received() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopWaiting()
	r.progressed = true
}

func (r *reply) stopWaiting() {
	// A stream is silent whenever it has nothing to say, which does not make it slow.
	if r.finite && r.waitingSince > 0 {
		r.waited += r.call.breaker.client.elapsed() - r.waitingSince
	}
	r.waitingSince = 0
}

// endsSoon reports whether the call's deadline will give a verdict before long, and before the call could count as hung.
func (c *call) endsSoon() bool {
	deadline, has := c.ctx.Deadline()
	return has && time.Until(deadline) < nearDeadline && (c.gate.Hang == 0 || time.Until(deadline) < state.Duration(c.gate.Hang)/2)
}

func (r *reply) review() {
	r.mu.Lock()
	callerIdle := r.waitingSince == 0 && !r.progressed
	healthy := !r.finite || callerIdle || r.progressed && r.reviewed && (r.IsTrial() || !r.call.endsSoon())
	passes := healthy && !r.over
	if r.passed, r.progressed, r.reviewed = passes, false, true; !healthy && !r.over {
		r.timer.Reset(r.interval)
	}
	waited := r.waited
	r.mu.Unlock()
	if passes {
		r.give(verdict{outcome: Success}, waited)
	}
}

// expire gives the verdict at the deadline, even if the read that the caller is in never returns.
func (r *reply) expire() {
	r.mu.Lock()
	waiting := r.waitingSince > 0
	r.mu.Unlock()
	if err := r.call.ctx.Err(); waiting && errors.Is(err, context.DeadlineExceeded) {
		r.settle(err, "")
	}
}

func (r *reply) Abandon() { r.settle(nil, "") }

func (r *reply) End() { r.Broke(nil, "") }

func (r *reply) Broke(err error, kind string) {
	defer r.reach(done)
	r.settle(err, kind)
}

// settle gives the last word on the reply.
func (r *reply) settle(err error, kind string) {
	c := &r.call
	r.mu.Lock()
	r.stopWaiting()
	over, passed, waited, tooLate := r.over, r.passed, r.waited, r.tooLate
	if r.over = true; !over {
		r.timer.Stop()
		if r.stopExpiry != nil {
			r.stopExpiry()
		}
	}
	r.mu.Unlock()
	if over {
		return
	}
	v := verdict{outcome: Success}
	// Ending its context is how a caller leaves a stream.
	if left := tooLate || !r.finite && (c.ctx.Err() != nil || isPastDeadline(c.ctx)); err != nil && !left {
		v = c.verdictOn(err, kind)
	}
	if !passed {
		r.give(v, waited)
	} else if v.outcome == Failure && c.wasAdmitted() && c.breaker.client.elapsed()-r.began < lateBreakFor {
		c.failLate(v.kind)
	}
}

// give is the permit's verdict, on a call that took as long as its caller waited.
func (r *reply) give(v verdict, waited time.Duration) {
	if c := &r.call; r.beginVerdict() {
		defer r.reach(judged)
		c.began = c.breaker.client.elapsed() - waited
		c.conclude(v)
	}
}

// failLate counts one more call, as a failure. The success that was reported cannot be taken back.
func (c *call) failLate(kind string) {
	b := c.breaker
	b.update(func(now int64) {
		b.count(now, core.Outcomes{Ticket: c.gate.Ticket, Started: 1, Failures: 1, Kind: kind})
	})
	b.touch()
	c.observeOutcome(Failure, kind)
}
