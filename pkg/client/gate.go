package client

import (
	"math/rand/v2"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// retryHint is the wait suggested when admission may resume at any moment.
const retryHint = 100 * time.Millisecond

type mode uint8

const (
	admitting mode = iota
	ramping
	refusing
	probingFleet
	probingLocally
	starting
	bypassing
)

// rule is how calls are decided until something changes.
type rule struct {
	mode   mode
	state  State
	reason reasonCode
	// until is when the mode ends by itself; 0 if it does not.
	until int64
	ramp  int64
	local bool
	// An outcome counts for a circuit only in the epoch in which it was admitted.
	fleetEpoch, localEpoch int64

	timeout, slow time.Duration
	bulkhead      int64
	shadow        bool
	// unattended is set once the client has closed, and no collector folds in the tally.
	unattended bool
	faults     Faults
}

// gate is an immutable rule. Timers replace it, so a call never reads the clock to pass it.
type gate struct {
	rule
	// plain is set when a call needs nothing but counting.
	plain         bool
	refusal, full *RefusedError
	// replaced is closed when the breaker has a newer gate.
	replaced chan struct{}
}

func (b *Breaker) newGate(r rule) *gate {
	g := &gate{rule: r, replaced: make(chan struct{})}
	g.plain = r.mode == admitting && r.timeout == 0 && r.slow == 0 && r.bulkhead == 0 && r.faults == Faults{} && !r.unattended
	if r.bulkhead > 0 {
		g.full = &RefusedError{Name: b.name, Reason: ReasonBulkhead, hint: retryHint}
	}
	if r.mode == admitting {
		return g
	}
	g.refusal = &RefusedError{Name: b.name, Reason: reasons[r.reason], hint: retryHint}
	switch {
	case r.mode == ramping:
		g.refusal.hint = state.Duration(state.RampRetry(r.ramp))
	case r.state == Open && r.until > 0:
		g.refusal.until = b.client.born.Add(state.Duration(r.until - 1))
	case r.state == Open:
		g.refusal.hint = state.Duration(b.policy[state.Cooldown])
	}
	return g
}

func (g *gate) admitsByChance(now int64) bool {
	return rand.Int64N(state.RandomRange) < state.RampShare(g.ramp, g.until-now)
}

// refresh brings the gate up to date. The lock is held.
func (b *Breaker) refresh() {
	step := b.localStep()
	r := b.decide(step)
	r.fleetEpoch, r.localEpoch = b.epoch, b.local.Transitions
	r.timeout, r.slow = state.Duration(b.policy[state.CallTimeout]), state.Duration(b.policy[state.SlowCall])
	r.bulkhead, r.faults = b.policy[state.MaxConcurrent], b.faults
	r.unattended = b.client.running.Err() != nil
	r.shadow = b.policy[state.Shadow] != 0 && r.reason != codeForced

	old := b.gate.Load()
	if r == old.rule {
		return
	}
	b.gate.Store(b.newGate(r))
	close(old.replaced)
	if r.state != old.state {
		b.client.notifier.announce(Event{Name: b.name, From: old.state, To: r.state, Local: r.local}, r.shadow)
	}
	switch wait := state.Duration(r.until - step.Now); {
	case b.timer == nil && r.until > 0:
		b.timer = time.AfterFunc(wait, func() { b.update(func() {}) })
	case r.until > 0:
		b.timer.Reset(wait)
	case b.timer != nil:
		b.timer.Stop()
	}
}

// fleet returns the fleet's circuit as it stands now. Cooldowns and overrides
// end on this process's clock, so they end even when it is cut off.
func (b *Breaker) fleet(now int64) state.View {
	view := b.view.Aged(now - 1 - b.view.at.Milliseconds())
	if _, due := view.DueIn(); due && view.Left == 0 {
		if view.Forced = false; view.State == state.Open {
			view.State = state.HalfOpen
		}
	}
	return view
}

func (b *Breaker) decide(step *state.Step) rule {
	now := step.Now
	fleet := b.fleet(now)
	var ends int64
	if fleet.Left > 0 {
		ends = now + fleet.Left
	}
	b.local.Advance(step)
	switch {
	case b.client.disabled:
		return rule{mode: bypassing, state: Closed}
	case b.client.starting():
		return rule{mode: starting, state: Closed}
	case fleet.Forced && fleet.State == state.Closed:
		return rule{mode: admitting, state: Closed, until: ends}
	case fleet.Forced:
		return rule{mode: refusing, state: Open, reason: codeForced, until: ends}
	case fleet.State == state.Open:
		return rule{mode: refusing, state: Open, reason: codeOpen, until: ends}
	case fleet.State == state.HalfOpen && !b.connected() && !b.tookOver:
		b.tookOver = true
		b.local.AwaitProbe(step, state.CooldownEnded, state.Note{})
	case fleet.State == state.HalfOpen && b.connected() && b.local.State != state.Open:
		if wait := max(fleet.ProbeIn, b.askAfter-now); wait > 0 {
			return rule{mode: refusing, state: HalfOpen, reason: codeHalfOpen, until: now + wait}
		} else if b.asking {
			return rule{mode: refusing, state: HalfOpen, reason: codeHalfOpen}
		}
		return rule{mode: probingFleet, state: HalfOpen, reason: codeHalfOpen}
	}
	if fleet.RampLeft > 0 && b.local.State == state.Closed {
		return rule{mode: ramping, state: Closed, reason: codeRamp, until: now + fleet.RampLeft, ramp: fleet.Ramp}
	}
	return b.decideLocally(now)
}

func (b *Breaker) decideLocally(now int64) rule {
	local := &b.local
	r := rule{state: State(local.State), local: local.State != state.Closed || local.HealthyAt > 0}
	switch wait := local.ProbeIn(now, b.policy[state.Probes]); {
	case local.State == state.Open:
		r.mode, r.reason, r.until = refusing, codeLocalOpen, local.EndsAt
	case local.State == state.HalfOpen && wait > 0:
		r.mode, r.reason, r.until = refusing, codeHalfOpen, now+wait
	case local.State == state.HalfOpen:
		r.mode, r.reason = probingLocally, codeHalfOpen
	case local.Ramp > 0:
		r.mode, r.reason, r.until, r.ramp = ramping, codeRamp, local.Since+local.Ramp, local.Ramp
	}
	return r
}
