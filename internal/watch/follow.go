package watch

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	pulseEvery = time.Second
	// The feed carries this replica's own pulses, so this much silence means that
	// it is dead. go-redis would not notice a frozen peer for over a minute.
	feedSilence = 2500 * time.Millisecond
)

// errStartOver says that the store was wiped, or has begun or ceased to refuse writes.
var errStartOver = errors.New("the store must be read again")

// follow subscribes, reads everything, and keeps up until something fails.
func (m *Mirror) follow(ctx context.Context) error {
	for {
		first, err := m.store.Pulse(ctx)
		switch {
		case err == nil:
			err = m.followFeed(ctx, first)
		case errors.Is(err, store.ErrReadOnly):
			err = m.followByReading(ctx, first, err)
		}
		if !errors.Is(err, errStartOver) {
			return err
		}
	}
}

// followByReading keeps the mirror fit for snapshots while the store takes no writes.
// It sends no heartbeats, so clients run their local circuits and look for a better replica.
func (m *Mirror) followByReading(ctx context.Context, first store.Pulse, refusal error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.repair(ctx, first.Identity, refusal) })
	group.Go(func() error {
		for tick := time.Tick(pulseEvery); ; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-tick:
			}
			switch pulse, err := m.store.Pulse(ctx); {
			case err != nil && !errors.Is(err, store.ErrReadOnly):
				return err
			case err == nil, pulse.Identity != first.Identity:
				return errStartOver
			}
		}
	})
	return group.Wait()
}

func (m *Mirror) followFeed(ctx context.Context, first store.Pulse) error {
	feed, err := m.store.Subscribe(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, feed.Close)
	pulseNow := make(chan struct{}, 1)
	group.Go(func() error { return m.listen(ctx, feed, first.PoliciesID, pulseNow) })
	group.Go(func() error { return m.pulse(ctx, first, pulseNow) })
	group.Go(func() error { return m.repair(ctx, first.Identity, nil) })
	return group.Wait()
}

func (m *Mirror) listen(ctx context.Context, feed *store.Feed, policiesID string, pulseNow chan<- struct{}) error {
	for {
		waiting, cancel := context.WithTimeout(ctx, feedSilence)
		message, err := feed.Next(waiting)
		cancel()
		switch {
		case err != nil:
			return err
		case message.View != nil:
			m.receive(*message.View)
		case message.Departure != nil:
			m.depart(*message.Departure)
		case message.PoliciesID != policiesID:
			policiesID = message.PoliciesID
			nudge(pulseNow)
		case message.OwnPulse:
			m.beat()
		}
	}
}

func (m *Mirror) beat() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.healthy && !m.readOnly {
		m.publish(protocol.Frame{Heartbeat: &protocol.Heartbeat{Now: m.store.Now()}})
	}
}

func (m *Mirror) pulse(ctx context.Context, last store.Pulse, pulseNow <-chan struct{}) error {
	for tick := time.Tick(pulseEvery); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		case <-pulseNow:
		}
		pulse, err := m.store.Pulse(ctx)
		if errors.Is(err, store.ErrReadOnly) || err == nil && pulse.Identity != last.Identity {
			return errStartOver
		} else if err != nil {
			return err
		}
		if pulse.PoliciesID != last.PoliciesID {
			m.mu.Lock()
			m.publishSnapshot()
			m.mu.Unlock()
		}
		last = pulse
	}
}
