package store

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
)

// Feed delivers what the scripts publish. Messages in a gap are lost, so after
// an error the reader must subscribe again and re-read what it mirrors.
type Feed struct {
	store        *Store
	subscription *redis.PubSub
}

// Message is a changed view, or else a replica's pulse.
type Message struct {
	View *state.View
	// OwnPulse marks a pulse that this store sent.
	OwnPulse   bool
	PoliciesID string
}

// Subscribe returns once the subscription is confirmed.
func (s *Store) Subscribe(ctx context.Context) (*Feed, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	feed := &Feed{store: s, subscription: s.client.Subscribe(ctx)}
	err := feed.subscription.Subscribe(ctx, s.keys.channel())
	if err == nil {
		_, err = feed.subscription.ReceiveTimeout(ctx, s.timeout)
	}
	if err != nil {
		feed.Close()
		return nil, s.unavailable(err)
	}
	return feed, nil
}

// Next waits for a message until the context's deadline, or until Close.
func (f *Feed) Next(ctx context.Context) (Message, error) {
	for {
		received, err := f.subscription.Receive(ctx)
		if err != nil {
			return Message{}, f.store.unavailable(err)
		}
		published, ok := received.(*redis.Message)
		if !ok {
			// Only a reconnection that go-redis made by itself is confirmed again.
			return Message{}, f.store.unavailable(errResubscribed)
		}
		if text, ok := strings.CutPrefix(published.Payload, "p"); ok {
			replica, policies, _ := strings.Cut(text, "|")
			return Message{OwnPulse: replica == f.store.id, PoliciesID: policies}, nil
		}
		if view, ok := decodeView(strings.TrimPrefix(published.Payload, "v")); ok {
			return Message{View: &view}, nil
		}
	}
}

var errResubscribed = errors.New("the subscription was interrupted")

// Close ends the subscription.
func (f *Feed) Close() { _ = f.subscription.Close() }
