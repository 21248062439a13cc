package client

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
	"github.com/breakerd/breakerd/pkg/client/internal/events"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

const (
	entriesPerReport = 200
	// promptPace is the least time between reports, even when the service asks for each outcome at once.
	promptPace = 10 * time.Millisecond
)

// reporter moves counts to the service in two stages. The collector gives them to
// the cores on time, however long the sender is held up.
type reporter struct {
	wakeCollector, wakeSender, hurry chan struct{}
	pace                             atomic.Int64
	// trouble is why the latest report was not counted, or nil.
	trouble    atomic.Pointer[error]
	troubleLog events.OnceAMinute
	// sequence belongs to the sender's goroutine.
	sequence int64

	mu sync.Mutex
	// touched have new counts, and due have something to report.
	touched []*Breaker
	due     map[*Breaker]struct{}
}

func (r *reporter) init() {
	r.due = map[*Breaker]struct{}{}
	r.wakeCollector, r.wakeSender, r.hurry = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// touch tells the collector that there is something new. Usually it knows.
func (b *Breaker) touch() {
	if !b.touched.Load() {
		b.enqueue()
	}
}

func (b *Breaker) enqueue() {
	if !b.touched.CompareAndSwap(false, true) {
		return
	}
	c, r := b.client, &b.client.reporter
	r.mu.Lock()
	r.touched = append(r.touched, b)
	r.mu.Unlock()
	if c.running.Err() != nil { // no collector is left
		c.collectTouched()
	}
	signal(r.wakeCollector)
}

func (c *Client) collect() {
	for tidy, renew := time.Tick(time.Minute), time.Tick(protocol.RenewEvery); ; {
		select {
		case <-c.running.Done():
			return
		case <-tidy:
			c.letGo()
		case <-renew:
			for b := range c.registry.all() {
				b.apply(core.Renew{})
			}
		case <-c.reporter.wakeCollector:
			c.collectTouched()
			link.Sleep(c.running, protocol.MinPace)
		}
	}
}

func (c *Client) collectTouched() {
	r := &c.reporter
	r.mu.Lock()
	touched := r.touched
	r.touched = nil
	r.mu.Unlock()
	for _, b := range touched {
		b.touched.Store(false)
		b.slot.strong.Store(b)
		b.update(func(now int64) {
			b.seal(now)
			b.counter.Tune(b.started)
			b.started = 0
		})
	}
}

// wantReport puts a breaker in the next report. Its lock may be held.
func (c *Client) wantReport(b *Breaker) {
	if len(c.link.Servers) == 0 || c.sending.Err() != nil {
		return
	}
	r := &c.reporter
	r.mu.Lock()
	r.due[b] = struct{}{}
	r.mu.Unlock()
	signal(r.wakeSender)
}

// send reports at once after a quiet spell, and then at the pace that the service asks for.
func (c *Client) send() {
	r := &c.reporter
	for c.running.Err() == nil {
		select {
		case <-c.running.Done():
			continue
		case <-r.wakeSender:
		}
		began := time.Now()
		if !c.flush(false) {
			continue
		}
		link.Sleep(c.running, promptPace-time.Since(began))
		select {
		case <-c.running.Done():
		case <-r.hurry:
		case <-time.After(min(max(state.Duration(r.pace.Load()), protocol.MinPace), protocol.MaxPace) - time.Since(began)):
		}
	}
	c.collectTouched()
	c.flush(true)
}

// flush sends what is due, and reports whether there was any. The last flush also says that the client is leaving.
func (c *Client) flush(last bool) (sent bool) {
	r := &c.reporter
	r.mu.Lock()
	due := slices.Collect(maps.Keys(r.due))
	r.due = map[*Breaker]struct{}{}
	r.mu.Unlock()
	for len(due) > 0 || last {
		chunk := due[:min(len(due), entriesPerReport)]
		due = due[len(chunk):]
		report, breakers := c.takeReport(chunk)
		if last && len(due) == 0 {
			report.Leaving, last = r.sequence > 0 || len(breakers) > 0, false
		}
		if len(breakers) > 0 || report.Leaving {
			r.sequence++
			report.Sequence, sent = r.sequence, true
			c.deliver(report, breakers)
		}
	}
	return sent
}

// takeReport empties the outboxes of some breakers, and returns those that had something to say.
func (c *Client) takeReport(candidates []*Breaker) (report protocol.Report, breakers []*Breaker) {
	oldest := c.now()
	for _, b := range candidates {
		b.update(func(now int64) {
			if entry, since, ok := b.core.TakeReport(now); ok {
				entry.Latency = b.counter.Take()
				report.Entries, breakers, oldest = append(report.Entries, entry), append(breakers, b), min(oldest, since)
			}
		})
	}
	report.At = c.link.StoreTime(oldest)
	return report, breakers
}

// deliver sends a report, and tells its breakers what came of it.
func (c *Client) deliver(report protocol.Report, breakers []*Breaker) {
	report.Instance, report.Client = c.instance, c.link.Client
	receipt, sent, err := c.link.Report(c.sending, c.running, report)
	deliveries, views := map[string]core.Delivery{}, map[string]state.View{}
	usual := core.Lost
	if err == nil {
		usual = core.Taken
		c.reporter.pace.Store(receipt.Pace)
	}
	for _, rejection := range receipt.Rejected {
		deliveries[rejection.Name], err = core.Rejected, errors.New(rejection.Name+": "+rejection.Detail)
	}
	for _, view := range receipt.Views {
		views[view.Name] = view
	}
	c.noteTrouble(err)
	for _, b := range breakers {
		b.update(func(now int64) {
			if delivery, ok := deliveries[b.name]; ok {
				b.feed(delivery, now)
			} else {
				b.feed(usual, now)
			}
			if view, ok := views[b.name]; ok {
				b.feed(core.View{View: view, Sent: sent}, now)
			}
		})
	}
}

func (c *Client) noteTrouble(cause error) {
	r := &c.reporter
	if cause == nil {
		r.trouble.Store(nil)
		return
	}
	r.trouble.Store(new(fmt.Errorf("breakerd: a report was not counted: %w", cause)))
	if c.link.Connected() && r.troubleLog.Due(c.now()) {
		c.events.Log(slog.LevelWarn, "breakerd did not take a report; local circuits cover its breakers", slog.String("error", cause.Error()))
	}
}
