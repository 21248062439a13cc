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

var errWiped = errors.New("the store was wiped")

// follow subscribes, reads everything, and keeps up until something fails.
func (m *Mirror) follow(ctx context.Context) error {
	for {
		if err := m.followOnce(ctx); !errors.Is(err, errWiped) {
			return err
		}
		m.log.Warn("the store has lost its data; every breaker starts again closed")
	}
}

func (m *Mirror) followOnce(ctx context.Context) error {
	first, err := m.store.Pulse(ctx)
	if err != nil {
		return err
	}
	feed, err := m.store.Subscribe(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, feed.Close)
	pulseNow := make(chan struct{}, 1)
	group.Go(func() error { return m.listen(ctx, feed, first.PoliciesID, pulseNow) })
	group.Go(func() error { return m.pulse(ctx, first, pulseNow) })
	group.Go(func() error { return m.repair(ctx, first.Identity) })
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
	if m.healthy {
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
		if err != nil {
			return err
		}
		if pulse.Identity != last.Identity {
			return errWiped
		}
		if pulse.PoliciesID != last.PoliciesID {
			m.mu.Lock()
			m.publishSnapshot()
			m.mu.Unlock()
		}
		last = pulse
	}
}
