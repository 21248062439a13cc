package core

import "github.com/breakerd/breakerd/internal/state"

func (b *Breaker) resetLocal(at moment) {
	step := b.step(at)
	b.local.Reset(&step, state.WasReset, state.Note{})
	b.role = standby
}

// feedLocal counts outcomes on the local circuit, unless it is deferring to an override or to the fleet's outage.
func (b *Breaker) feedLocal(step *state.Step, o state.Outcomes) {
	if fleet := b.fleet(step.Now); fleet.Forced || fleet.State != state.Closed && b.role != inCharge {
		return
	}
	local := &b.local
	local.Record(step, o)
	if b.adaptive() {
		local.Throttle.Observe(step, trialOf(o, 0))
		if local.State == state.Closed && local.Throttle.Alarmed(step) {
			local.Cut(step, state.ByFailurePercent, state.Evidence{})
		}
	} else {
		local.Check(step, b.young)
	}
}

// noteVote starts this instance's vote when its circuit opens, or a call fails while it is not closed.
// Failures that the service never heard of give no vote, since the dependency may have healed by the time that it does.
func (b *Breaker) noteVote(now int64) {
	if b.local.State != state.Closed && b.role == standby && b.shared(now) {
		b.role = voting
	}
}

// withdrawVote ends the vote, because the local circuit has closed, or its evidence is old, or the
// service may not have heard the failures after all. The next failure votes anew.
func (b *Breaker) withdrawVote() {
	if b.role == voting {
		b.role = standby
	}
}

// advance makes the changes that need only time, and hands an outage between the fleet and the local circuit.
func (b *Breaker) advance(at moment) {
	step, fleet, shared := b.step(at), b.fleet(at.now), b.shared(at.now)
	switch {
	case b.role == inCharge && shared && fleet.Share > 0:
		b.resetLocal(at)
	case b.role == inCharge || shared:
	case fleet.Share > 0 && b.adaptive():
		b.role = inCharge
		b.local.TakeOver(&step, fleet)
	case fleet.State == state.HalfOpen:
		b.role = inCharge
		b.local.AwaitProbe(&step, state.CooldownEnded, state.Note{})
	}
	if b.adaptive() {
		b.local.Steer(&step)
	}
	b.local.Advance(&step)
	coolingDown := b.local.State == state.Open && b.local.Throttle.Share == 0
	if b.local.State == state.Closed || !coolingDown && at.now-b.outbox.usedAt >= b.policy.VoteLength() {
		b.withdrawVote()
	}
}

// claim gives one call the probe that the decision offers.
func (b *Breaker) claim(at moment, action Action, lease string) {
	switch step := b.step(at); action {
	case Ask:
		b.askAfter = never
	case Probe:
		b.local.Grant(&step, lease, "")
	default:
	}
}
