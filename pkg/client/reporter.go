package client

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

const (
	entriesPerReport = 200
	attemptTimeout   = 2 * time.Second
	// resendFor leaves time for one attempt on a frozen replica and one on the next.
	resendFor = attemptTimeout + 500*time.Millisecond
	// Outcomes that have waited this long are dropped; the service would call them late.
	pendingLimit = protocol.LateAfter - time.Second
)

// reporter moves counts to the service in two stages. The collector folds them
// into the local circuits on time, however long the sender is held up.
type reporter struct {
	id string
	// touched heads the list of breakers that have new counts.
	touched                 atomic.Pointer[Breaker]
	wakeCollector, wakeSend chan struct{}
	pace                    atomic.Int64
	troubleLog              throttle

	mu     sync.Mutex
	unsent map[*Breaker]struct{}
}

func (r *reporter) init() {
	r.id, r.unsent = newID(), map[*Breaker]struct{}{}
	r.wakeCollector, r.wakeSend = make(chan struct{}, 1), make(chan struct{}, 1)
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// touch tells the collector that there is something new. Usually it knows.
func (b *Breaker) touch() {
	if !b.queued.Load() {
		b.enqueue()
	}
}

func (b *Breaker) enqueue() {
	if !b.queued.CompareAndSwap(false, true) {
		return
	}
	r := &b.client.reporter
	for b.next = r.touched.Load(); !r.touched.CompareAndSwap(b.next, b); {
		b.next = r.touched.Load()
	}
	nudge(r.wakeCollector)
}

func (c *Client) collect() {
	for tidy := time.Tick(time.Minute); ; {
		select {
		case <-c.running.Done():
			return
		case <-tidy:
			c.letGo()
		case <-c.reporter.wakeCollector:
			c.collectOnce()
			sleep(c.running, protocol.MinPace)
		}
	}
}

func (c *Client) collectOnce() {
	r := &c.reporter
	r.mu.Lock()
	defer r.mu.Unlock()
	for next := r.touched.Swap(nil); next != nil; {
		b := next
		next, b.next = b.next, nil
		b.queued.Store(false)
		b.slot.strong.Store(b)
		b.update(func() {
			b.tally.tune(b.uncollected)
			b.usedAt, b.uncollected = c.now(), state.Counts{}
		})
		if len(c.servers.all) > 0 {
			r.unsent[b] = struct{}{}
		}
	}
	nudge(r.wakeSend)
}

// queueForFleet adds outcomes to the next report. The breaker's lock is held.
func (b *Breaker) queueForFleet(o state.Outcomes) {
	now := b.client.now()
	if b.dropLate(now); b.pending == (state.Outcomes{}) {
		b.pendingSince = now
	}
	b.pending.Append(o)
}

func (b *Breaker) dropLate(now int64) {
	if now-b.pendingSince > pendingLimit.Milliseconds() {
		b.pending = state.Outcomes{}
	}
}

// takeEntry empties what is pending. With nothing to say, a member says nothing.
func (b *Breaker) takeEntry() (entry protocol.Entry, since int64, ok bool) {
	b.update(func() {
		since = b.client.now()
		b.dropLate(since)
		o := b.pending
		if b.pending = (state.Outcomes{}); o != (state.Outcomes{}) {
			since = b.pendingSince
		} else if b.joined {
			return
		}
		for _, count := range []*int64{&o.Started, &o.Successes, &o.Refused} {
			*count = min(*count, protocol.MaxCount)
		}
		ok, entry = true, protocol.Entry{
			Name: b.name, Generation: b.view.Generation, Version: b.view.Version,
			Policy: &state.Patch{Set: b.options.code.Shared()}, Latency: b.tally.takeLatency(),
		}
		entry.SetOutcomes(o)
	})
	return entry, since, ok
}

// send reports at once after a quiet spell, and then at the pace that the
// service asks for. The delay never depends on the outcomes, which would bias the window.
func (c *Client) send() {
	var sequence int64
	for {
		select {
		case <-c.reporter.wakeSend:
		case <-c.running.Done():
			c.collectOnce()
			c.flush(&sequence)
			return
		}
		began := c.elapsed()
		if c.flush(&sequence) {
			pace := min(max(state.Duration(c.reporter.pace.Load()), protocol.MinPace), protocol.MaxPace)
			sleep(c.running, pace-(c.elapsed()-began))
		}
	}
}

// flush reports whether it had anything to send.
func (c *Client) flush(sequence *int64) (sent bool) {
	r := &c.reporter
	r.mu.Lock()
	unsent := slices.Collect(maps.Keys(r.unsent))
	r.unsent = map[*Breaker]struct{}{}
	r.mu.Unlock()
	for chunk := range slices.Chunk(unsent, entriesPerReport) {
		report, oldest := protocol.Report{Instance: c.instance, Client: r.id}, c.now()
		var breakers []*Breaker
		for _, b := range chunk {
			if entry, since, ok := b.takeEntry(); ok {
				report.Entries, breakers, oldest = append(report.Entries, entry), append(breakers, b), min(oldest, since)
			}
		}
		if len(breakers) > 0 {
			*sequence++
			report.Sequence, report.At, sent = *sequence, c.storeTime(oldest), true
			c.deliver(report, breakers)
		}
	}
	return sent
}

// deliver sends a report, unchanged, until it is taken or too old, and applies the receipt.
func (c *Client) deliver(report protocol.Report, breakers []*Breaker) {
	receipt, sent, err := c.resend(protocol.JSON(report))
	rejected := map[string]bool{}
	if err == nil {
		c.syncClock(receipt.Now)
		c.reporter.pace.Store(receipt.Pace)
	}
	for _, rejection := range receipt.Rejected {
		rejected[rejection.Name] = true
		c.reportTrouble(rejection.Name + ": " + rejection.Detail)
	}
	if err != nil && c.link.connected.Load() {
		c.reportTrouble(err.Error())
	}
	views := make(map[string]*state.View, len(receipt.Views))
	for i := range receipt.Views {
		views[receipt.Views[i].Name] = &receipt.Views[i]
	}
	for _, b := range breakers {
		b.update(func() {
			b.alone = err != nil || rejected[b.name]
			b.joined = b.joined || !b.alone
			if view := views[b.name]; view != nil {
				b.offer(heldView{*view, c.elapsed()}, sent)
			}
		})
	}
}

func (c *Client) reportTrouble(cause string) {
	if c.reporter.troubleLog.pass(c.now()) {
		c.notifier.log(slog.LevelWarn, "breakerd did not take a report; local circuits cover its breakers", slog.String("error", cause))
	}
}

func (c *Client) resend(body []byte) (receipt protocol.Receipt, sent time.Duration, err error) {
	began := c.elapsed()
	for attempt := 1; ; attempt++ {
		ctx, cancel := context.WithTimeout(c.sending, attemptTimeout)
		sent = c.elapsed()
		receipt, err = post[protocol.Receipt](ctx, &c.servers, "/v1/reports", body)
		cancel()
		problem, answered := errors.AsType[*protocol.Problem](err)
		if err == nil || answered && problem.Status < http.StatusInternalServerError || c.elapsed()-began > resendFor {
			return receipt, sent, err
		}
		// Pause only once every replica has had its turn; a closing client does not.
		if round := attempt / len(c.servers.all); attempt%len(c.servers.all) == 0 && !sleep(c.running, time.Duration(round)*protocol.MinPace) && round > 1 {
			return receipt, sent, err
		}
	}
}
