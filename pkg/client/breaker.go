package client

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Breaker guards the calls to one dependency. Get one from [Client.Breaker].
//
// It refuses a call when the fleet's circuit is open, or its local circuit is,
// unless an operator's override says otherwise. An error that has a method
// RetryAfter() time.Duration sets a floor on the next cooldown.
type Breaker struct {
	// gate is all that a call reads. Everything under mu exists to compute it.
	gate   atomic.Pointer[gate]
	client *Client
	// queued is set while the breaker is on the collector's list, which next links.
	queued  atomic.Bool
	next    *Breaker
	name    string
	options options
	slot    *slot

	tally       tally
	inFlight    atomic.Int64
	fallbacks   atomic.Int64
	fallbackLog throttle

	mu     sync.Mutex
	view   heldView
	file   state.Layer
	policy state.Policy
	faults Faults
	timer  *time.Timer
	// epoch counts the fleet's generations as this process has seen them.
	epoch int64
	local state.Circuit
	// alone is set while the service is not taking this breaker's requests.
	alone bool
	// tookOver is set once the local circuit has taken on a half-open fleet circuit.
	tookOver bool
	// asking is set while a probe is being requested; a refused request is not repeated before askAfter.
	asking   bool
	askAfter int64

	// folded is the part of the tally that pending and the local circuit have had.
	folded totals
	// recorded counts the outcomes that bypass the tally.
	recorded     state.Counts
	uncollected  state.Counts
	pending      state.Outcomes
	pendingSince int64
	usedAt       int64
	joined       bool
}

func newBreaker(c *Client, name string, opts options) *Breaker {
	b := &Breaker{client: c, name: name, options: opts, slot: &slot{}, local: state.NewCircuit(c.now(), ""), usedAt: c.now()}
	b.view.State, b.policy = state.Closed, state.Resolve(opts.code)
	b.gate.Store(b.newGate(rule{mode: starting, state: Closed}))
	return b
}

// Name returns the breaker's name.
func (b *Breaker) Name() string { return b.name }

// State returns the state that this process acts on. It takes no probe slot.
func (b *Breaker) State() State { return b.gate.Load().state }

// update changes the breaker under its lock. Counts are folded in first, so
// that they belong to the state under which they happened.
func (b *Breaker) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum := b.tally.sum()
	if counts := sum.since(b.folded); counts != (state.Counts{}) {
		b.folded = sum
		b.uncollected.Add(counts)
		b.queueForFleet(state.Outcomes{Counts: counts})
		b.feedLocal(state.Outcomes{Counts: counts})
	}
	change()
	b.refresh()
}

// connected reports whether the fleet is deciding for this breaker.
func (b *Breaker) connected() bool { return !b.alone && b.client.link.connected.Load() }

// localStep returns the present moment for the local circuit.
func (b *Breaker) localStep() *state.Step { return new(b.newStep()) } // inlined, so the step stays on the stack

func (b *Breaker) newStep() state.Step {
	step := state.Step{Now: b.client.now(), Policy: b.policy, Random: rand.Int64N(state.RandomRange)}
	if b.connected() {
		step.Policy = b.policy.Lenient()
	}
	return step
}

func (b *Breaker) feedLocal(o state.Outcomes) {
	step := b.localStep()
	// The local circuit defers to an override, and to an open fleet circuit.
	if fleet := b.fleet(step.Now); !fleet.Forced && (fleet.State == state.Closed || b.tookOver) {
		b.local.Record(step, o)
		b.local.Check(step)
	}
}

func (b *Breaker) resetLocal() {
	b.local.Reset(b.localStep(), state.WasReset, state.Note{})
	b.tookOver = false
}

// offer applies a view if it is newer, or if it answers a request that was sent
// after the held view arrived: the store's versions can go backwards.
func (b *Breaker) offer(next heldView, sent time.Duration) {
	held := &b.view
	if next.Version <= held.Version && sent <= held.at {
		return
	}
	same := next.State == held.State && next.Forced == held.Forced
	if same && next.Generation == "" {
		next.Generation = held.Generation
	}
	if !same || held.Generation != "" && next.Generation != held.Generation {
		b.epoch++
		b.pending = state.Outcomes{Counts: b.pending.AsStale()}
		b.resetLocal()
	}
	edited := next.Declared != held.Declared || next.Live != held.Live
	if b.view, b.askAfter = next, 0; edited {
		b.resolvePolicy()
	}
}

// resolvePolicy uses the fleet's declaration where there is one, so that old
// and new code agree, and this process's own for what is not shared.
func (b *Breaker) resolvePolicy() {
	code := b.options.code
	if declared := b.view.Declared; !declared.IsZero() {
		for field := range code.Shared().All() {
			code = code.Without(field)
		}
		code = declared.Under(code)
	}
	b.policy = state.Resolve(code, b.file, b.view.Live)
}

// idle reports whether the breaker holds nothing worth keeping.
func (b *Breaker) idle(now int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	quiet := now-b.usedAt > max(idleAfter.Milliseconds(), b.policy[state.WindowLength])
	return quiet && b.faults == Faults{}
}
