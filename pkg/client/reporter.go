package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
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
	// flushing is full during a flush, and guards sequence. Waiting on a mutex would stop a test's fake clock.
	flushing chan struct{}
	sequence int64

	mu sync.Mutex
	// touched have new counts, and due have something to report. With each of those is how often it has ever failed.
	touched []*Breaker
	due     map[*Breaker]int64
}

func (r *reporter) init() {
	r.due, r.flushing = map[*Breaker]int64{}, make(chan struct{}, 1)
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
	b.touchedAt.Store(int64(b.client.elapsed()))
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
	for tidy, renew := time.Tick(time.Minute), time.Tick(wire.RenewEvery); ; {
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
			link.Sleep(c.running, wire.MinPace)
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

// wantReport puts a breaker in the next report. Its lock is held.
func (c *Client) wantReport(b *Breaker) {
	if len(c.link.Servers) == 0 || c.sending.Err() != nil {
		return
	}
	r := &c.reporter
	r.mu.Lock()
	r.due[b] = b.totals.Failures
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
		if sent, _ := c.flush(false); !sent {
			continue
		}
		link.Sleep(c.running, promptPace-time.Since(began))
		select {
		case <-c.running.Done():
		case <-r.hurry:
		case <-time.After(min(max(state.Duration(r.pace.Load()), wire.MinPace), wire.MaxPace) - time.Since(began)):
		}
	}
	c.collectTouched()
	_, _ = c.flush(true) // Status and the log tell of a loss
}

// Flush sends the outcomes of the calls that have ended, and waits until the service
// has them or ctx ends. Call it before the process may be frozen, as at the end of a
// serverless function's handler. It fails if the latest report was not counted.
func (c *Client) Flush(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if len(c.link.Servers) == 0 {
		return nil
	}
	result := make(chan error, 1)
	started := c.spawn(func() {
		c.collectTouched()
		c.refreshAll() // for those that the collector has taken, and not yet reached
		_, err := c.flush(false)
		// The sender may have taken the outcomes first.
		if trouble := c.reporter.trouble.Load(); trouble != nil {
			err = *trouble
		}
		result <- err
	})
	if !started {
		return errClosed
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flush sends what is due, and reports whether there was any. The last flush also says that the client is leaving.
func (c *Client) flush(last bool) (sent bool, err error) {
	r := &c.reporter
	r.flushing <- struct{}{}
	defer func() { <-r.flushing }()
	due := r.takeDue(0, math.MaxInt)
	for looked := time.Now(); len(due) > 0 || last; {
		// A burst of new names takes many reports. Breakers that fail meanwhile do not wait behind it.
		var chunk []*Breaker
		if time.Since(looked) >= wire.MinPace {
			chunk, looked = r.takeDue(1, entriesPerReport/2), time.Now()
		}
		for ; len(due) > 0 && len(chunk) < entriesPerReport; due = due[1:] {
			if !slices.Contains(chunk, due[0]) {
				chunk = append(chunk, due[0])
			}
		}
		report, breakers := c.takeReport(chunk)
		if last && len(due) == 0 {
			report.Leaving, last = r.sequence > 0 || len(breakers) > 0, false
		}
		if len(breakers) > 0 || report.Leaving {
			r.sequence++
			report.Sequence, sent = r.sequence, true
			err = cmp.Or(err, c.deliver(report, breakers))
		}
	}
	return sent, err
}

// takeDue takes up to limit of the due breakers that have failed at least so often, those with the most failures first.
func (r *reporter) takeDue(failures int64, limit int) (taken []*Breaker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for b, n := range r.due {
		if n >= failures {
			taken = append(taken, b)
		}
	}
	slices.SortFunc(taken, func(a, b *Breaker) int { return cmp.Compare(r.due[b], r.due[a]) })
	taken = taken[:min(len(taken), limit)]
	for _, b := range taken {
		delete(r.due, b)
	}
	if len(r.due) == 0 {
		r.due = map[*Breaker]int64{} // a map keeps the room of its largest burst
	}
	return taken
}

// takeReport empties the outboxes of some breakers, and returns those that had something to say.
func (c *Client) takeReport(candidates []*Breaker) (report wire.Report, breakers []*Breaker) {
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
func (c *Client) deliver(report wire.Report, breakers []*Breaker) error {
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
	return err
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
