package client

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
	"github.com/breakerd/breakerd/pkg/client/internal/counter"
	"github.com/breakerd/breakerd/pkg/client/internal/events"
)

// Breaker guards the calls to one dependency. Get one from [Client.Breaker].
//
// It admits a call from memory while the dependency is healthy. When the service limits
// the fleet, for an outage, an overload or a RateLimit, each call needs one of its permits.
// It refuses a call that gets none, and every call while its local circuit is open,
// unless an operator's override says otherwise. An error that has a method
// RetryAfter() time.Duration sets a floor on the next cooldown. One that has a
// method FailureKind() string names its own kind of failure, such as "quota".
type Breaker struct {
	// gate is all that a call reads. Everything under mu exists to compute it.
	gate   atomic.Pointer[gate]
	client *Client
	// touched is set while the breaker is on the collector's list, which it joined at touchedAt.
	touched   atomic.Bool
	touchedAt atomic.Int64
	name      string
	options   options
	slot      *slot

	counter     counter.Counter
	bulkhead    bulkhead
	fallbacks   atomic.Int64
	fallbackLog events.OnceAMinute

	mu       sync.Mutex
	core     *core.Breaker
	decision core.Decision
	faults   Faults
	// timer wakes the breaker at wakeAt, for what time alone changes.
	timer  *time.Timer
	wakeAt int64
	// totals is all that the core has been told; started counts the calls since the last collection.
	totals  totals
	started int64
}

func newBreaker(c *Client, name string, opts options) *Breaker {
	b := &Breaker{client: c, name: name, options: opts, slot: &slot{}, core: core.New(name, opts.code, c.now())}
	b.counter.Init()
	b.gate.Store(b.newGate(core.Decision{State: state.Closed, AwaitsView: true}))
	return b
}

// Name returns the breaker's name.
func (b *Breaker) Name() string { return b.name }

// State returns the state that this process acts on. It takes no permit.
func (b *Breaker) State() State { return State(b.gate.Load().State) }

// update runs change under the lock, and brings the gate up to date. The core first hears what
// was counted meanwhile, so that those calls belong to the state under which they happened.
func (b *Breaker) update(change func(now int64)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.client.now()
	b.core.Link = b.client.linkState()
	var room [4]core.Outcomes
	b.countBatches(now, b.counter.Collect(room[:0], now, &b.decision.Limits))
	for reason := range state.Reasons {
		b.countRefusals(now, reason, b.counter.TakeRefusals(reason), false)
	}
	change(now)
	for b.decision = b.core.Decide(now); b.decision.Ticket != b.counter.Ticket(); b.decision = b.core.Decide(now) {
		b.seal(now)
	}
	b.publish()
	b.schedule(now)
}

// refresh takes in the time, the state of the link and what has been counted.
func (b *Breaker) refresh() { b.update(func(int64) {}) }

// countBatches gives the core what the counter has collected. Its only failures are calls that ran past their limit.
func (b *Breaker) countBatches(now int64, batches []core.Outcomes) {
	b.core.Running = b.counter.Running()
	for _, o := range batches {
		o.Kind = overrunKind(&b.decision.Limits)
		b.count(now, o)
	}
}

func (b *Breaker) count(now int64, o core.Outcomes) {
	b.totals.add(o)
	b.started += o.Started
	b.core.Count(now, o)
}

func (b *Breaker) countRefusals(now int64, reason int, calls int64, shadowed bool) {
	if calls > 0 {
		b.totals.refusals[reason] += calls
		b.core.CountRefusals(now, state.Reasons[reason], calls, shadowed)
	}
}

// seal puts later calls in a new group, with the present decision's ticket.
func (b *Breaker) seal(now int64) {
	var room [1]core.Outcomes
	b.countBatches(now, b.counter.Seal(room[:0], now, b.decision.Ticket))
}

// publish replaces the gate if the decision has changed.
func (b *Breaker) publish() {
	old, d := b.gate.Load(), &b.decision
	if *d == old.Decision && b.faults == old.faults && b.client.observer.Load() == old.observer {
		return
	}
	b.gate.Store(b.newGate(*d))
	close(old.replaced)
	if d.State != old.State {
		local := d.Local || old.Local && d.State == state.Closed && d.Ticket.Epoch == old.Ticket.Epoch
		b.client.events.Announce(events.Change{Name: b.name, From: old.State, To: d.State, Local: local, Shadow: d.Shadow})
	}
}

// schedule asks for a report if one is due, and sets the timer for the next thing that time alone will change.
func (b *Breaker) schedule(now int64) {
	var report int64
	if b.client.reports() {
		var urgent bool
		if report, urgent = b.core.ReportDue(); report > 0 && report <= now {
			b.client.wantReport(b, urgent)
		}
	}
	next := core.Earliest(now, b.core.NextChange(now), report)
	next = core.Earliest(0, next, b.counter.NextOverdue(&b.decision.Limits))
	if next == b.wakeAt {
		return
	}
	switch wait := state.Duration(next - now); {
	case next == 0:
		b.timer.Stop()
	case b.timer == nil:
		b.timer = time.AfterFunc(wait, b.wake)
	default:
		b.timer.Reset(wait)
	}
	b.wakeAt = next
}

func (b *Breaker) wake() { b.update(func(int64) { b.wakeAt = 0 }) }

// idle reports whether the breaker holds nothing worth keeping.
func (b *Breaker) idle(now int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.core.Unused(now, idleAfter.Milliseconds()) && b.faults == Faults{}
}
