package watch

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	heartbeatEvery = time.Second
	// The feed carries this replica's own heartbeats, so this much silence means that
	// it is dead. go-redis would not notice a frozen peer for over a minute.
	feedSilence = 2500 * time.Millisecond
)

// errStartOver says that the store was wiped, or has begun or ceased to refuse writes.
var errStartOver = errors.New("the store must be read again")

// follow subscribes, reads everything, and keeps up until something fails.
func (m *Mirror) follow(ctx context.Context) error {
	for {
		first, err := m.store.Heartbeat(ctx)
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
func (m *Mirror) followByReading(ctx context.Context, first store.Heartbeat, refusal error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.repair(ctx, first.Identity, refusal) })
	group.Go(func() error {
		for tick := time.Tick(heartbeatEvery); ; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-tick:
			}
			switch heartbeat, err := m.store.Heartbeat(ctx); {
			case err != nil && !errors.Is(err, store.ErrReadOnly):
				return err
			case err == nil, heartbeat.Identity != first.Identity:
				return errStartOver
			}
		}
	})
	return group.Wait()
}

func (m *Mirror) followFeed(ctx context.Context, first store.Heartbeat) error {
	feed, err := m.store.Subscribe(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, feed.Close)
	heartbeatNow, standings := make(chan struct{}, 1), m.store.Standings()
	group.Go(func() error { return m.listen(ctx, feed, first.PoliciesID, heartbeatNow) })
	group.Go(func() error { return m.heartbeat(ctx, first, standings, heartbeatNow) })
	group.Go(func() error { return m.repair(ctx, first.Identity, nil) })
	return group.Wait()
}

func (m *Mirror) listen(ctx context.Context, feed *store.Feed, policiesID string, heartbeatNow chan<- struct{}) error {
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
		case message.Standing:
			nudge(heartbeatNow)
		case message.PoliciesID != policiesID:
			policiesID = message.PoliciesID
			nudge(heartbeatNow)
		case message.OwnHeartbeat:
			m.beat()
		}
	}
}

func (m *Mirror) beat() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.healthy && !m.readOnly {
		m.publish(wire.Frame{Heartbeat: &wire.Heartbeat{Now: m.store.Now()}})
	}
}

func (m *Mirror) heartbeat(ctx context.Context, last store.Heartbeat, known state.Standings, heartbeatNow <-chan struct{}) error {
	for tick := time.Tick(heartbeatEvery); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		case <-heartbeatNow:
		}
		heartbeat, err := m.store.Heartbeat(ctx)
		if errors.Is(err, store.ErrReadOnly) || err == nil && heartbeat.Identity != last.Identity {
			return errStartOver
		} else if err != nil {
			return err
		}
		standings := m.store.Standings()
		if changed := patternsOfChanges(known, standings); len(changed) > 0 || heartbeat.PoliciesID != last.PoliciesID {
			if heartbeat.PoliciesID != last.PoliciesID {
				changed = nil
			}
			m.mu.Lock()
			m.publishSnapshot(changed...)
			m.mu.Unlock()
			nudge(m.standingChanged)
		}
		last, known = heartbeat, standings
		m.snapshots.release()
	}
}
