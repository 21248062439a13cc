package core

import (
	"cmp"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

const (
	// maxWaiters bounds the calls that wait on one breaker.
	maxWaiters = 10_000
	// leastAskAfter keeps a service that says neither yes nor how long to wait from being asked in a tight loop.
	leastAskAfter = 10
)

// permits holds a limited breaker's permits, and the calls that wait for them.
type permits struct {
	// held is in order of expiry. unused counts those that have expired since the last report.
	held   []batch
	unused int64
	lanes  [len(state.Priorities)]lane
	// own takes the service's place while the breaker is disconnected, and is otherwise nil.
	own supply
	// spentOwn is set from when a call has had one of those until the service has heard so.
	spentOwn bool
	// reviewDue is set when the waiting calls' chances have changed.
	reviewDue bool
	// limitedAt is when calls began to need permits, or 0 while they do not.
	limitedAt int64

	// These are from the latest grant.
	ownRate state.OwnRate
	prompt  bool
}

// batch is the permits of one grant, for calls of a priority or a higher one.
type batch struct {
	priority       int
	count, expires int64
}

// lane is the demand of one priority.
type lane struct {
	waiting []*Waiter
	// offered is the cost of its calls since wantedAt.
	offered, wantedAt int64
	// Until askAt, a call that cannot wait is refused for reason.
	askAt  int64
	reason state.Reason
}

// spend takes a call's permits from those held, if no call that comes before it is waiting.
func (p *permits) spend(d Demand) bool { return p.isNext(d.Priority) && p.takeHeld(d) }

func (p *permits) isNext(priority int) bool {
	for i := range priority + 1 {
		if len(p.lanes[i].waiting) > 0 {
			return false
		}
	}
	return true
}

func (p *permits) heldFor(priority int) (count int64) {
	for i := range p.held {
		if p.held[i].priority >= priority {
			count += p.held[i].count
		}
	}
	return count
}

func (p *permits) takeHeld(d Demand) bool {
	if p.heldFor(d.Priority) < d.Cost {
		return false
	}
	for i, owed := 0, d.Cost; owed > 0; i++ {
		if held := &p.held[i]; held.priority >= d.Priority {
			taken := min(owed, held.count)
			held.count, owed = held.count-taken, owed-taken
		}
	}
	return true
}

// take is for the call whose turn it is.
func (p *permits) take(now int64, d Demand) bool {
	if p.takeHeld(d) {
		return true
	}
	if p.own == nil || p.own.readyAt(now, d.Cost) > now {
		return false
	}
	p.own.take(now, d.Cost)
	p.reviewDue, p.spentOwn = true, true
	return true
}

// nextChance is when a call that finds no permit may next get one.
func (p *permits) nextChance(now int64, d Demand) int64 {
	if p.own != nil {
		return p.own.readyAt(now, d.Cost)
	}
	return p.lanes[d.Priority].askAt
}

// hopeless reports whether a call's next chance comes too late for it. Nobody waits out an open circuit.
func (p *permits) hopeless(now int64, d Demand, in state.State) bool {
	next := p.nextChance(now, d)
	return next > now && (next > d.WaitUntil || in == state.Open)
}

func (p *permits) refusal(now int64, d Demand, in state.State) Answer {
	reason := p.lanes[d.Priority].reason
	if p.own != nil || !slices.Contains(state.Reasons[:], reason) {
		if reason = state.Reason(in); in == state.Closed {
			reason = state.RefusedQuota
		}
	}
	return Answer{Refusal: reason, RetryAt: Earliest(now, p.nextChance(now, d))}
}

// serve gives permits to the waiting calls, by priority and then in order, and refuses those that have no chance left.
func (p *permits) serve(now int64, in state.State) {
	p.limitedAt = cmp.Or(p.limitedAt, now)
	p.expire(now)
	for p.admitWaiters(now); p.reviewDue; p.admitWaiters(now) {
		p.reviewDue = false
		for i := range p.lanes {
			p.review(now, &p.lanes[i], in)
		}
	}
}

func (p *permits) admitWaiters(now int64) {
	for i := range p.lanes {
		for l := &p.lanes[i]; len(l.waiting) > 0; l.waiting = l.waiting[1:] {
			if !p.take(now, l.waiting[0].Demand) {
				return
			}
			l.waiting[0].resolve(Answer{Granted: true})
		}
	}
}

func (p *permits) review(now int64, l *lane, in state.State) {
	if len(l.waiting) > 0 && l.waiting[0].passedOver {
		l.askAt, l.waiting[0].passedOver = max(l.askAt, now+leastAskAfter), false
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(w *Waiter) bool {
		hopeless := p.hopeless(now, w.Demand, in)
		if hopeless {
			w.resolve(p.refusal(now, w.Demand, in))
		}
		return hopeless
	})
}

// suspend is for a breaker whose calls need no permits now. Those that wait are decided anew.
func (p *permits) suspend(now int64) {
	p.expire(now)
	for i := range p.lanes {
		l := &p.lanes[i]
		for _, w := range l.waiting {
			w.resolve(Answer{})
		}
		l.waiting, l.offered = nil, 0
	}
	p.limitedAt = 0
}

func (p *permits) expire(now int64) {
	for ; len(p.held) > 0 && (p.held[0].expires <= now || p.held[0].count == 0); p.held = p.held[1:] {
		p.unused += p.held[0].count
	}
}

// drop forgets the permits of a generation that has ended.
func (p *permits) drop() {
	p.held, p.unused, p.reviewDue = nil, 0, true
}

// allowAsking lets critical calls ask at once, and the others at a time. Within a generation, none is made to wait longer than it would have.
func (p *permits) allowAsking(at int64, sameGeneration bool) {
	for i := range p.lanes {
		l := &p.lanes[i]
		if l.reason = ""; state.Priorities[i] == state.Critical {
			l.askAt = 0
		} else if !sameGeneration || at < l.askAt {
			l.askAt = at
		}
	}
}

func (p *permits) waiters() (calls int) {
	for i := range p.lanes {
		calls += len(p.lanes[i].waiting)
	}
	return calls
}

// mustAsk reports whether a call is waiting whose priority may ask.
func (p *permits) mustAsk(now int64) bool {
	return slices.ContainsFunc(p.lanes[:], func(l lane) bool { return len(l.waiting) > 0 && l.askAt <= now })
}

func (p *permits) nextChange(now int64) (next int64) {
	if len(p.held) > 0 {
		next = p.held[0].expires
	}
	for i := range p.lanes {
		if waiting := p.lanes[i].waiting; len(waiting) > 0 {
			next = Earliest(now, next, p.nextChance(now, waiting[0].Demand))
		}
	}
	return next
}
