// Package core makes every decision of one breaker in one process. An input and
// the time go in, and a decision comes out. It has no locks, I/O or clock, so
// other languages can be held to the same traces; docs/protocol.md states its rules.
//
// There are two circuits. The fleet's is only read, from the latest view. The
// local one runs here, on this process's calls. It decides while the fleet's is
// closed, and takes over an outage when the service cannot be reached.
//
// Times are milliseconds on any steady clock that starts above 0.
package core

import (
	"math"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// never is a time that does not come.
const never = math.MaxInt64

// troubleLength is how long one failed request makes a breaker rely on its local circuit.
const troubleLength = 5000

// Link is the state of the client's connection to the service.
type Link string

// The states of the link.
const (
	Starting  Link = "starting"
	Connected Link = "connected"
	CutOff    Link = "cut_off"
)

// localRole says what the local circuit's state means.
type localRole uint8

const (
	// standby: it is closed, or it opened while the service could not hear of the failures.
	standby localRole = iota
	// voting: it opened while the service was listening, so this instance votes that the dependency is failing.
	voting
	// inCharge: it has taken over the fleet's outage.
	inCharge
)

// Breaker is the state behind one breaker's decisions. It is not safe for concurrent use.
type Breaker struct {
	name       string
	code, file state.Layer
	policy     state.Policy

	link Link
	// level is the service's protocol level, or 0 until it is known.
	level int
	// troubleUntil is set by a request that failed.
	troubleUntil int64

	view   state.View
	viewAt int64
	// standing is in order: each beats those after it.
	standing []Standing
	inputAt  int64
	// epoch counts the fleet's generations as this process has seen them.
	epoch int64
	// askAfter is when a probe may next be asked for: never, while a request is out.
	askAfter int64

	local state.Circuit
	role  localRole
	// learned is what this process has learned of hangs while it was cut off.
	learned state.Learned
	young   int64

	outbox outbox
}

// New returns a closed breaker that waits for its first snapshot. code is the policy in the application's code.
func New(name string, code state.Layer, now int64) *Breaker {
	return &Breaker{
		name: name, code: code, policy: state.Resolve(code), link: Starting, view: state.View{State: state.Closed},
		local: state.NewCircuit(now, ""), outbox: outbox{announce: true, usedAt: now},
	}
}

// Apply takes one input, and returns how calls are decided from now on. For a [Call] it returns
// that call's decision. random is uniform in [0, state.RandomRange), and jitters the local cooldown.
func (b *Breaker) Apply(input Input, now, random int64) Decision {
	at := moment{now, random}
	b.inputAt = now
	input.apply(b, at)
	b.advance(at)
	decision := b.decide(now)
	if call, ok := input.(Call); ok {
		b.claim(at, decision.Action, call.Lease)
	}
	return decision
}

// moment is the time and the chance that an input meets.
type moment struct{ now, random int64 }

// shared reports whether the service is hearing from this breaker, so that the fleet can decide for it.
func (b *Breaker) shared(now int64) bool {
	return b.link != CutOff && now >= b.troubleUntil && !b.view.Unreadable
}

func (b *Breaker) adaptive() bool { return b.policy[state.Adaptive] != 0 }

// step returns the world as the local circuit sees it.
func (b *Breaker) step(at moment) state.Step {
	step := state.Step{Now: at.now, Random: at.random, Policy: b.policy, Hang: b.hangAfter(at.now)}
	if b.shared(at.now) {
		step.Policy = b.policy.Lenient()
	}
	return step
}

func (b *Breaker) hangAfter(now int64) int64 {
	if b.shared(now) {
		return b.policy.HangAfter(b.view.Hang)
	}
	return max(b.policy.HangAfter(b.view.Hang), b.learned.Hang)
}

// fleet returns the fleet's circuit as it stands now. Cooldowns and overrides
// end on this process's clock, so they end even when it is cut off.
func (b *Breaker) fleet(now int64) state.View {
	view := b.view.Aged(now - b.viewAt)
	if _, due := view.DueIn(); due && view.Left == 0 {
		if view.Forced = false; view.State == state.Open {
			view.State = state.HalfOpen
		}
	}
	return b.underStanding(view, now)
}

// setView replaces the view. A new generation voids the calls in flight, and resets the local circuit.
func (b *Breaker) setView(at moment, next state.View, arrived int64) {
	held := b.view
	same := next.State == held.State && next.Forced == held.Forced
	if same && next.Generation == "" {
		next.Generation = held.Generation
	}
	b.view, b.viewAt = next, arrived
	if b.askAfter != never {
		b.askAfter = 0
	}
	if !same || held.Generation != "" && next.Generation != held.Generation {
		b.epoch++
		b.outbox.expire()
		b.resetLocal(at)
	}
	b.resolvePolicy(at)
}

// resolvePolicy takes the fleet's declaration where there is one, so that old and
// new code agree. The fields that the fleet does not share come from this process's code.
func (b *Breaker) resolvePolicy(at moment) {
	code := b.code
	if declared := b.view.Declared.Without(state.ProcessFields...); !declared.IsZero() {
		own := state.ProcessFields
		if b.level < wire.Protocol {
			own = append(slices.Clip(own), state.Adaptive, state.HangAfter)
		}
		code = declared.Under(code.Only(own...))
	}
	wasAdaptive := b.adaptive()
	if b.policy = state.Resolve(code, b.file, b.view.Live); b.adaptive() != wasAdaptive {
		b.resetLocal(at)
		b.learned = state.Learned{}
	}
}

// Idle reports whether the breaker has been unused for so long that forgetting it would lose nothing.
func (b *Breaker) Idle(now, after int64) bool {
	return now-b.outbox.usedAt > max(after, b.policy[state.WindowLength])
}

// TroubleEnds returns when a connected breaker next trusts the service, after a request failed; 0 if it does now.
func (b *Breaker) TroubleEnds(now int64) int64 {
	if b.link != Connected || b.troubleUntil <= now {
		return 0
	}
	return b.troubleUntil
}

// Generation is the fleet's, as far as this process knows.
func (b *Breaker) Generation() string { return b.view.Generation }
