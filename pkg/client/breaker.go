package client

import (
	"math/rand/v2"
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
// It refuses a call when the fleet's circuit is open, or its local circuit is,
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
	link     core.Link
	decision core.Decision
	faults   Faults
	// timer wakes the breaker at wakeAt, for what time alone changes.
	timer  *time.Timer
	wakeAt int64
	// totals is all that the core has been told; started is the part since the last collection.
	totals  state.Counts
	kinds   state.Kinds
	started int64
}

func newBreaker(c *Client, name string, opts options) *Breaker {
	b := &Breaker{client: c, name: name, options: opts, slot: &slot{}, core: core.New(name, opts.code, c.now()), link: core.Starting}
	b.counter.Init()
	b.gate.Store(b.newGate(core.Decision{Action: core.Wait, State: state.Closed}))
	return b
}

// Name returns the breaker's name.
func (b *Breaker) Name() string { return b.name }

// State returns the state that this process acts on. It takes no probe slot.
func (b *Breaker) State() State { return State(b.gate.Load().State) }

// apply gives the core one input, and brings the gate up to date.
func (b *Breaker) apply(input core.Input) {
	b.update(func(now int64) { b.feed(input, now) })
}

// update runs change under the lock. The core first hears what was counted
// meanwhile, so that those calls belong to the state under which they happened.
func (b *Breaker) update(change func(now int64)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := b.client.now()
	if link := b.client.linkState(); link != b.link {
		b.link = link
		b.feed(link, now)
	}
	var room [4]counter.Batch
	b.feedBatches(b.counter.Collect(room[:0], now, b.decision.Limit()), now)
	change(now)
	for b.decision.Ticket != b.counter.Ticket() {
		b.seal(now)
	}
	b.publish()
	b.schedule(now)
}

func (b *Breaker) feed(input core.Input, now int64) {
	b.decision = b.core.Apply(input, now, rand.Int64N(state.RandomRange))
}

// feedBatches gives the core what the counter has collected. Its only failures are calls that ran past their limit.
func (b *Breaker) feedBatches(batches []counter.Batch, now int64) {
	for _, batch := range batches {
		b.feedOutcomes(core.Outcomes{Outcomes: batch.Outcomes, Kind: overrunKind(&b.decision.Limits), Ticket: batch.Ticket}, now)
	}
}

func (b *Breaker) feedOutcomes(o core.Outcomes, now int64) {
	b.totals.Add(o.Counts)
	b.kinds.Add(o.Kind, o.Failures)
	b.started += o.Started
	o.Young = b.counter.Young()
	b.feed(o, now)
}

// seal puts later calls in a new group, with the present decision's ticket.
func (b *Breaker) seal(now int64) {
	var room [1]counter.Batch
	b.feedBatches(b.counter.Seal(room[:0], now, b.decision.Ticket), now)
}

// publish replaces the gate if the decision has changed.
func (b *Breaker) publish() {
	old, d := b.gate.Load(), b.decision
	if d == old.Decision && b.faults == old.faults && b.client.observer.Load() == old.observer {
		return
	}
	b.gate.Store(b.newGate(d))
	close(old.replaced)
	if d.State != old.State {
		b.client.events.Announce(events.Change{Name: b.name, From: old.State, To: d.State, Local: d.Local, Shadow: d.Shadow})
	}
}

// schedule asks for a report if one is due, and sets the timer for the next thing that time alone will change.
func (b *Breaker) schedule(now int64) {
	report := b.core.ReportDue()
	if report > 0 && report <= now+1 || len(b.client.link.Servers) == 0 || b.client.sending.Err() != nil {
		if report > 0 {
			b.client.wantReport(b)
		}
		report = 0
	}
	var next int64
	for _, at := range [...]int64{b.decision.Until, report, b.counter.NextHang(b.decision.Limit()), b.core.TroubleEnds(now), b.core.NextStanding()} {
		if at > 0 && (next == 0 || at < next) {
			next = at
		}
	}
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

func (b *Breaker) wake() {
	b.update(func(now int64) {
		b.wakeAt = 0
		b.feed(core.Tick{}, now)
	})
}

// idle reports whether the breaker holds nothing worth keeping.
func (b *Breaker) idle(now int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.core.Idle(now, idleAfter.Milliseconds()) && b.faults == Faults{}
}
