package hub

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	pulseEvery = time.Second
	// The feed carries this replica's own pulses, so this much silence means that
	// it is dead. go-redis would not notice a frozen peer for over a minute.
	feedSilence = 2500 * time.Millisecond
)

var errWiped = errors.New("the store was wiped")

// follow subscribes, reads everything, and keeps up until something fails.
func (h *Hub) follow(ctx context.Context) error {
	for {
		if err := h.followOnce(ctx); !errors.Is(err, errWiped) {
			return err
		}
		h.log.Warn("the store has lost its data; every breaker starts again closed")
	}
}

func (h *Hub) followOnce(ctx context.Context) error {
	first, err := h.store.Pulse(ctx)
	if err != nil {
		return err
	}
	feed, err := h.store.Subscribe(ctx)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, feed.Close)
	pulseNow := make(chan struct{}, 1)
	group.Go(func() error { return h.listen(ctx, feed, first.PoliciesID, pulseNow) })
	group.Go(func() error { return h.pulse(ctx, first, pulseNow) })
	group.Go(func() error { return h.repair(ctx, first.Identity) })
	return group.Wait()
}

func (h *Hub) listen(ctx context.Context, feed *store.Feed, policiesID string, pulseNow chan<- struct{}) error {
	for {
		waiting, cancel := context.WithTimeout(ctx, feedSilence)
		message, err := feed.Next(waiting)
		cancel()
		switch {
		case err != nil:
			return err
		case message.View != nil:
			h.receive(*message.View)
		case message.PoliciesID != policiesID:
			policiesID = message.PoliciesID
			nudge(pulseNow)
		case message.OwnPulse:
			h.beat()
		}
	}
}

func (h *Hub) beat() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.healthy {
		h.publish(wire.Frame{Heartbeat: &wire.Heartbeat{Now: h.store.Now()}})
	}
}

func (h *Hub) pulse(ctx context.Context, last store.Pulse, pulseNow <-chan struct{}) error {
	for tick := time.Tick(pulseEvery); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		case <-pulseNow:
		}
		pulse, err := h.store.Pulse(ctx)
		if err != nil {
			return err
		}
		if pulse.Identity != last.Identity {
			return errWiped
		}
		if pulse.PoliciesID != last.PoliciesID {
			h.mu.Lock()
			h.publishSnapshot()
			h.mu.Unlock()
		}
		last = pulse
	}
}
