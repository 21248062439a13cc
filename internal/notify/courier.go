package notify

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/lease"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// At most one request starts in a step, which keeps within Slack's one a second and PagerDuty's 120 a minute.
	stepEvery      = time.Second
	longestBackoff = time.Minute
	// shutdownWait is how long a request under way may hold up a shutdown, to spare the receiver a repeat.
	shutdownWait = time.Second
)

// courier is one replica's part in delivering to one receiver.
type courier struct {
	name     string
	store    *store.Store
	log      *slog.Logger
	receiver atomic.Pointer[config.Receiver]
	retryNow atomic.Bool
	status   atomic.Pointer[protocol.Receiver]
	// delivered and failed count requests, and dropped counts updates.
	delivered, failed, dropped atomic.Int64

	// The rest belongs to run.
	lease *lease.Lease[outbox, protocol.Receiver]
	// underWay is nil unless a request is.
	underWay  chan attempt
	failures  int
	notBefore time.Time
}

type attempt struct {
	message *message
	failed  *failure
}

func newCourier(s *store.Store, log *slog.Logger, name string) *courier {
	c := &courier{name: name, store: s, log: log.With("receiver", name), lease: lease.New[outbox, protocol.Receiver](s, "notify:"+name)}
	c.status.Store(&protocol.Receiver{})
	return c
}

func (c *courier) describe() protocol.Receiver {
	described := *c.status.Load()
	described.Name, described.Format = c.name, string(c.receiver.Load().Format)
	return described
}

func (c *courier) run(ctx context.Context) {
	requests, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer c.lease.Leave(ctx)
	// Steps go on during a request, since they renew the hold on the outbox.
	for tick := time.Tick(stepEvery); ; {
		select {
		case <-ctx.Done():
			c.finish(requests)
			return
		case done := <-c.underWay:
			c.settle(requests, done)
		case <-tick:
			// The mirror logs a store that fails, and the next step catches up.
			if m, err := c.step(ctx); m != nil && err == nil {
				c.start(requests, m)
			}
		}
		c.status.Store(new(c.lease.Status))
	}
}

// step brings the outbox up to date, if this replica holds it, and returns the message to send now, if any.
func (c *courier) step(ctx context.Context) (*message, error) {
	if c.store.Now() == 0 {
		return nil, nil
	}
	if held, err := c.lease.Hold(ctx); !held {
		return nil, err
	}
	o, r, now := &c.lease.State, c.receiver.Load(), c.store.Now()
	o.prepare(now)
	if err := c.collect(ctx, r, now); err != nil {
		return nil, err
	}
	c.noteDropped(o.trim(now), "they have waited too long, or are too many")
	if c.retryNow.Swap(false) {
		c.failures, c.notBefore = 0, time.Time{}
	}
	if c.underWay != nil || time.Now().Before(c.notBefore) {
		return nil, c.save(ctx)
	}
	o.next(formats[r.Format], c.store.Namespace(), c.name, now)
	return o.Sending, c.save(ctx)
}

func (c *courier) save(ctx context.Context) error {
	c.lease.Status = c.lease.State.status()
	return c.lease.Save(ctx)
}

func (c *courier) collect(ctx context.Context, r *config.Receiver, now int64) error {
	o := &c.lease.State
	o.collectWipe(c.store.WipedAt(), now)
	recent, err := incident.Recent(ctx, c.store)
	if err != nil {
		return err
	}
	for _, id := range o.collectIncidents(r, recent, now) {
		switch found, err := incident.Get(ctx, c.store, id); {
		case errors.Is(err, incident.ErrNotFound):
			o.endLost(r, id, now)
		case err != nil:
			return err
		case found.EndedAt != nil:
			o.end(r, update{Incident: &found}, now)
		}
	}
	notices, err := readNotices(ctx, c.store, o.From)
	if err == nil && o.collectNotices(r, notices, now) {
		o.recovered()
		c.retryNow.Store(true)
	}
	return err
}

func (c *courier) start(ctx context.Context, m *message) {
	done, r := make(chan attempt, 1), c.receiver.Load()
	c.underWay = done
	go func() { done <- attempt{m, send(ctx, r, m)} }()
}

func (c *courier) settle(ctx context.Context, done attempt) {
	o, m := &c.lease.State, done.message
	if c.underWay = nil; done.failed == nil {
		c.failures = 0
		c.delivered.Add(1)
		c.log.Info("sent a notification", "id", m.ID, "type", m.first().Type, "updates", len(m.Updates))
	} else {
		c.failures++
		c.failed.Add(1)
		wait := max(done.failed.wait, backoff(c.failures))
		if c.notBefore = time.Now().Add(wait); o.Error != done.failed.reason {
			c.log.Error("a notification was not delivered", "id", m.ID, "error", done.failed.reason, "next_request_in", protocol.Roughly(wait))
		}
	}
	// If another replica has taken over meanwhile, the message is its to settle.
	if o.Sending != nil && o.Sending.ID == m.ID {
		c.noteDropped(o.settle(done.failed, c.store.Now()), "the receiver will never take them")
		_ = c.save(ctx) // the next step saves it too
	}
}

// backoff doubles from a second, less up to a half at random.
func backoff(failures int) time.Duration {
	longest := min(time.Second<<min(failures-1, 10), longestBackoff)
	return longest - rand.N(longest/2)
}

func (c *courier) noteDropped(updates int, why string) {
	if updates > 0 {
		c.dropped.Add(int64(updates))
		c.log.Error("gave up on notifications: "+why, "updates", updates)
	}
}

func (c *courier) finish(ctx context.Context) {
	if c.underWay == nil {
		return
	}
	select {
	case done := <-c.underWay:
		c.settle(ctx, done)
	case <-time.After(shutdownWait):
	}
}
