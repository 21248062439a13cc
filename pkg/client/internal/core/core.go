// Package core holds what one process knows of one breaker, and follows the rules of a client
// in clients/README.md. It has no locks, I/O or clock: its caller gives it inputs and the time,
// and then asks for a [Decision].
//
// The service has the authority. Its latest view says whether calls are free, blocked or limited,
// and its grants bring the permits that limited calls spend. The local circuit catches a process
// that fails alone. Disconnected, a limited breaker makes its own permits, or leaves all to that circuit.
//
// Times are milliseconds on any steady clock that starts above 0.
package core

import (
	"github.com/breakerd/breakerd/internal/state"
)

// LongestWait is how long an ask may go unanswered before the breaker is disconnected.
const LongestWait = 250

// Link is the state of the client's connection to the service.
type Link uint8

// The states of the link.
const (
	Starting Link = iota
	Connected
	Disconnected
	// NoService is for the test kit, where the process is the whole fleet.
	NoService
)

// Breaker is the state behind one breaker's decisions. It is not safe for concurrent use.
type Breaker struct {
	// Link and Running are kept up to date by the caller.
	Link    Link
	Running Running

	name string
	code state.Layer
	// own is the policy in code, and policy the one in force.
	own    state.Policy
	policy state.ClientPolicy

	view   state.View
	viewAt int64
	// viewed is set once the service has said anything of this breaker, and configured if its file has a policy for the name.
	viewed, configured bool
	// standing is in order: each beats those after it.
	standing []Standing
	// epoch counts the fleet's generations as this process has seen them.
	epoch int64

	// unheard is set from a report that failed, or an ask that went unanswered, until a report is taken.
	unheard bool
	// askingSince is when the breaker began to need an answer that it has not had, or 0.
	askingSince int64

	local circuit
	// alone is set while the local circuit stands in for the fleet's.
	alone   bool
	permits permits
	outbox  outbox
}

// New returns a closed breaker that has had no view. code is the policy in the application's code.
func New(name string, code state.Layer, now int64) *Breaker {
	return &Breaker{
		name: name, code: code, own: state.Resolve(code), policy: state.ForClients(code, state.Layer{}, state.Learned{}),
		view: state.View{State: state.Closed}, local: circuit{state: state.Closed}, outbox: outbox{announce: true, madeAt: now},
	}
}

func (b *Breaker) disconnected() bool {
	return b.Link == Disconnected || b.Link == NoService || b.unheard || b.view.Unreadable
}

// awaitsView reports whether calls should wait for a first view, because it probably brings a limit.
func (b *Breaker) awaitsView() bool {
	return !b.viewed && (b.configured || b.policy.MaxCost > 0) && !b.disconnected()
}

// advance makes the changes that follow from the inputs and the time. It returns the fleet's view as it then stands.
func (b *Breaker) advance(now int64) fleet {
	if b.askingSince > 0 && now >= b.askingSince+LongestWait {
		b.unheard = true
		b.outbox.announce = b.outbox.announce || !b.outbox.sending // only a report can end this
	}
	f := b.fleet(now)
	b.chooseSupply(now, f)
	b.local.advance(now)
	if b.needsPermits(f) {
		b.permits.serve(now, f.state)
	} else {
		b.permits.suspend(now)
	}
	if needsAnswer := b.awaitsView() || b.permits.mustAsk(now); b.Link != Connected || b.disconnected() {
		b.askingSince = 0
	} else if needsAnswer && b.askingSince == 0 {
		b.askingSince = now
	}
	return f
}

// limited reports whether the service hands out this breaker's calls as permits.
func (b *Breaker) limited(f fleet) bool { return f.state != state.Closed || b.policy.MaxCost > 0 }

// needsPermits reports whether calls get as far as needing permits.
func (b *Breaker) needsPermits(f fleet) bool {
	return b.limited(f) && !f.blocked && !b.alone && (f.forced || b.local.state != state.Open)
}

// chooseSupply settles who limits the breaker: the service, this process's own permits, or the local circuit alone.
func (b *Breaker) chooseSupply(now int64, f fleet) {
	p := &b.permits
	if !b.limited(f) {
		p.ownRate, p.prompt = state.OwnRate{}, false
	}
	switch bounds := b.ownRate(); {
	case !b.disconnected():
		if p.own = nil; b.alone {
			b.resetLocal()
		}
	case !b.limited(f):
		p.own = nil
	case b.alone:
	case b.Link == NoService && b.own[state.RateLimit] > 0:
		if p.own == nil {
			p.own = &wholeLimit{limit: state.Rate(b.own[state.RateLimit])}
		}
	case bounds.PerSecond > 0:
		p.makeOwn(now, bounds)
	case !f.blocked:
		if p.own, b.alone = nil, true; b.local.state == state.Closed {
			b.local.move(state.HalfOpen)
		}
	}
}

// ownRate is what the service said that this process may give itself, or else a cautious part of the rate_limit.
func (b *Breaker) ownRate() state.OwnRate {
	const assumedFleet, assumedPeriod = 10, 60
	if b.permits.ownRate.PerSecond > 0 || b.policy.MaxCost == 0 {
		return b.permits.ownRate
	}
	perSecond := float64(b.policy.MaxCost) / assumedPeriod
	if inCode := state.Rate(b.own[state.RateLimit]); inCode > 0 {
		perSecond = inCode.PerSecond()
	}
	return state.OwnRate{PerSecond: perSecond / assumedFleet, MaxPerSecond: perSecond / assumedFleet}
}

func (b *Breaker) resetLocal() {
	b.local.move(state.Closed)
	b.alone = false
}

// NextChange returns when time alone will next change the decision or answer a waiting call, or 0.
func (b *Breaker) NextChange(now int64) int64 {
	next := Earliest(now, b.viewAt+b.view.Left, b.viewAt+b.view.RampLeft, b.local.cooldownEnds, b.permits.nextChange(now))
	if b.askingSince > 0 {
		next = Earliest(now, next, b.askingSince+LongestWait)
	}
	for _, o := range b.standing {
		next = Earliest(now, next, o.From, o.Until)
	}
	return next
}

// Earliest returns the first of the times that is after now, or 0.
func Earliest(now int64, times ...int64) (first int64) {
	for _, at := range times {
		if at > now && (first == 0 || at < first) {
			first = at
		}
	}
	return first
}

// Unused reports whether the breaker has had no call for so long that forgetting it would lose nothing.
func (b *Breaker) Unused(now, after int64) bool {
	return b.Running.All == 0 && now-max(b.outbox.madeAt, b.outbox.calledAt) > max(after, b.circuitSettings().Window)
}
