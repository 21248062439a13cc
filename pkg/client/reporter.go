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
	// urgent ranks a breaker whose report does not wait for the pace above any that has only failed.
	urgent = math.MaxInt64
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
	// touched have new counts, and due have something to report. With each of those is its rank: urgent, or how often it has ever failed.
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
				b.update(func(int64) { b.core.Announce() })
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

// reports says whether the client has a service, and still sends to it.
func (c *Client) reports() bool { return len(c.link.Servers) > 0 && c.sending.Err() == nil }

// wantReport puts a breaker in the next report. Its lock is held.
func (c *Client) wantReport(b *Breaker, isUrgent bool) {
	r, rank := &c.reporter, b.totals.failures
	if isUrgent {
		rank = urgent
		defer signal(r.hurry)
	}
	r.mu.Lock()
	r.due[b] = rank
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
		if sent, _ := c.flush(0, false); sent {
			c.keepPace(began)
		}
	}
	c.gatherAll()
	_, _ = c.flush(0, true) // Status and the log tell of a loss
}

// keepPace sends only what is urgent, until the pace has passed since a report that left nothing behind.
func (c *Client) keepPace(since time.Time) {
	for r := &c.reporter; ; {
		pace := state.Duration(min(max(r.pace.Load(), wire.MinPace.Milliseconds()), wire.MaxPace.Milliseconds()))
		if time.Since(since) >= pace {
			return
		}
		select {
		case <-c.running.Done():
			return
		case <-time.After(pace - time.Since(since)):
			return
		case <-r.hurry:
		}
		began, whole := time.Now(), r.allUrgent()
		if sent, _ := c.flush(urgent, false); sent && whole {
			since = began
		}
	}
}

func (r *reporter) allUrgent() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, rank := range r.due {
		if rank != urgent {
			return false
		}
	}
	return true
}

// gatherAll makes every breaker that has any counts due.
func (c *Client) gatherAll() {
	c.collectTouched()
	for b := range c.registry.all() {
		b.update(func(int64) { b.core.Hasten() })
	}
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
		c.gatherAll()
		_, err := c.flush(0, false)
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

// flush sends what is due with at least this rank, and reports whether there was any.
// The last flush also says that the client is leaving.
func (c *Client) flush(rank int64, last bool) (sent bool, err error) {
	r := &c.reporter
	r.flushing <- struct{}{}
	defer func() { <-r.flushing }()
	due := r.takeDue(rank, math.MaxInt)
	for looked := time.Now(); len(due) > 0 || last; {
		// A burst of new names takes many reports. Breakers that ask or fail meanwhile do not wait behind it.
		least := int64(urgent)
		if time.Since(looked) >= wire.MinPace {
			least, looked = 1, time.Now()
		}
		chunk := r.takeDue(least, entriesPerReport/2)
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

// takeDue takes up to limit of the due breakers that have at least this rank, the highest first.
func (r *reporter) takeDue(rank int64, limit int) (taken []*Breaker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for b, n := range r.due {
		if n >= rank {
			taken = append(taken, b)
		}
	}
	slices.SortFunc(taken, func(a, b *Breaker) int { return cmp.Compare(r.due[b], r.due[a]) })
	taken = taken[:min(len(taken), limit)]
	for _, b := range taken {
		delete(r.due, b)
	}
	if len(r.due) == 0 && len(taken) > 1 {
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
	usual, parts := core.Receipt{Lost: err != nil, Sent: sent, Pace: receipt.Pace}, make(map[string]*core.Receipt, len(breakers))
	partOf := func(name string) *core.Receipt {
		if parts[name] == nil {
			parts[name] = new(usual)
		}
		return parts[name]
	}
	if err == nil {
		c.reporter.pace.Store(receipt.Pace)
	}
	for _, rejection := range receipt.Rejected {
		partOf(rejection.Name).Rejected, err = true, errors.New(rejection.Name+": "+rejection.Detail)
	}
	for _, view := range receipt.Views {
		partOf(view.Name).View = &view
	}
	for _, grant := range receipt.Grants {
		partOf(grant.Name).Grant = &grant
	}
	c.noteTrouble(err)
	for _, b := range breakers {
		b.update(func(now int64) { b.core.Receive(now, *partOf(b.name)) })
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
		c.events.Log(slog.LevelWarn, "breakerd did not take a report; its breakers are disconnected until it does", slog.String("error", cause.Error()))
	}
}
