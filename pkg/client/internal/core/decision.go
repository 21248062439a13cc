package core

import "github.com/breakerd/breakerd/internal/state"

// Ticket says under which circumstances a call was admitted. Its outcome is evidence for a circuit only while they last.
type Ticket struct {
	// Epoch changes with the fleet's generation, and Local with the local circuit's state.
	Epoch, Local int64
}

// NoTicket is for a call that was made without being admitted. It is never current.
var NoTicket = Ticket{Epoch: -1, Local: -1}

// Decision says how calls are decided until the next input, or until [Breaker.NextChange].
// A call meets the fields from AwaitsView to Limited in their order.
type Decision struct {
	State state.State
	// Local is set when the state is the local circuit's.
	Local bool

	// AwaitsView holds a call briefly, for the first snapshot or view.
	AwaitsView bool
	// Refusal is set if every call is refused. Until is when that ends, if it is known.
	Refusal state.Reason
	Until   int64
	// Probing admits only the call that gets [Breaker.TakeProbe]. ProbeOut says that one has.
	Probing, ProbeOut bool
	// Ramp is the length of a ramp that is running, and ends at RampEnds.
	Ramp, RampEnds int64
	// Limited calls need permits. Version then changes whenever they may ask anew.
	Limited bool
	Version int64

	// Nests makes a call inside an admitted call a part of it.
	Nests bool
	// Shadow makes the calls that would be refused.
	Shadow bool
	// Prompt says that each outcome is wanted at once.
	Prompt bool
	Ticket Ticket
	Limits
}

// Limits apply to each call. 0 is off.
type Limits struct {
	Timeout, Slow, Bulkhead int64
	// Hang is when a call that is still running counts as a failure, and Stuck when it counts as stuck.
	Hang, Stuck int64
	// A call that misses its caller's deadline in less than FairDeadline is ignored.
	FairDeadline     int64
	MaxWait, MaxCost int64
}

// Limit is how long a call may run before it counts as a failure, whether or not it returns; 0 is for ever.
func (l *Limits) Limit() int64 { return Earliest(0, l.Timeout, l.Hang) }

// Decide returns how calls are decided from now on, and answers the waiting calls that can be answered.
func (b *Breaker) Decide(now int64) Decision {
	f := b.advance(now)
	d := Decision{
		State: f.state, AwaitsView: b.Link == Starting || b.awaitsView(), Limited: b.needsPermits(f),
		Shadow: b.own[state.Shadow] != 0, Ticket: b.ticket(), Limits: b.limits(),
	}
	if b.policy.Shadow != nil {
		d.Shadow = *b.policy.Shadow
	}
	if d.Limited {
		d.Version, d.Prompt = b.view.Version, b.permits.prompt
	}
	local := &b.local
	switch {
	case f.blocked && f.forced:
		d.Refusal, d.Until, d.Shadow = state.RefusedForced, f.blockedUntil, false
		return d
	case f.blocked:
		d.Refusal, d.Until = state.RefusedOpen, f.blockedUntil
		if f.state == state.HalfOpen {
			d.Refusal = state.RefusedProbing
		}
	case f.forced:
	case local.state == state.Open:
		d.State, d.Local, d.Refusal, d.Until = state.Open, true, state.RefusedLocally, local.cooldownEnds
	case local.state == state.HalfOpen:
		d.State, d.Local, d.Probing, d.ProbeOut, d.Prompt = state.HalfOpen, true, true, local.probeOut, true
	case b.alone:
		d.State, d.Local = state.Closed, true
	}
	if f.rampEnds > 0 {
		d.Ramp, d.RampEnds = b.view.Ramp, f.rampEnds
	}
	d.Nests = d.State != state.Closed || d.Ramp > 0
	return d
}

func (b *Breaker) ticket() Ticket { return Ticket{Epoch: b.epoch, Local: b.local.moves} }

func (b *Breaker) limits() Limits {
	p := &b.policy
	orOwn := func(above *int64, field state.Field) int64 {
		if above != nil {
			return max(0, *above)
		}
		return b.own[field]
	}
	return Limits{
		Timeout: orOwn(p.CallTimeout, state.CallTimeout), Bulkhead: orOwn(p.MaxConcurrent, state.MaxConcurrent), Slow: p.SlowCall,
		Hang: p.HangAfter, Stuck: p.StuckAfter, FairDeadline: p.FairDeadline, MaxWait: p.MaxWait, MaxCost: p.MaxCost,
	}
}

// TakeProbe makes one call the local circuit's probe, if the circuit still wants one under this ticket.
func (b *Breaker) TakeProbe(under Ticket) bool {
	if under != b.ticket() || b.local.state != state.HalfOpen || b.local.probeOut {
		return false
	}
	b.local.probeOut = true
	return true
}

// ReturnProbe undoes TakeProbe, for a call that was not made after all.
func (b *Breaker) ReturnProbe(under Ticket) {
	if under == b.ticket() {
		b.local.probeOut = false
	}
}
