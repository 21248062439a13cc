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

// Message is a changed view, a client's departure, a change of the standing overrides, or else a replica's heartbeat.
type Message struct {
	View      *state.View
	Departure *Departure
	Standing  bool
	// OwnHeartbeat marks a heartbeat that this store sent.
	OwnHeartbeat bool
	PoliciesID   string
}

// Departure says that a client's stream has ended, because it broke or because the client Exited.
type Departure struct {
	Client string
	Stream int64
	Exited bool
}

// Announce tells every replica of a departure.
func (s *Store) Announce(ctx context.Context, d Departure) error {
	return s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		pipe.Publish(ctx, s.keys.channel(), "d"+d.Client+","+itoa(d.Stream)+","+bit(d.Exited))
	})
}

// Subscribe returns once the subscription is confirmed.
func (s *Store) Subscribe(ctx context.Context) (*Feed, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	node := s.client
	if s.shards != nil { // the heartbeat needs this shard anyway, so no other is needed by all
		var err error
		if node, err = s.shards.cluster.MasterForKey(ctx, s.keys.meta()); err != nil {
			return nil, s.unavailable(err)
		}
	}
	feed := &Feed{store: s, subscription: node.Subscribe(ctx)}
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
			return Message{OwnHeartbeat: replica == f.store.id, PoliciesID: policies}, nil
		}
		if published.Payload == "o" {
			return Message{Standing: true}, nil
		}
		if text, ok := strings.CutPrefix(published.Payload, "d"); ok {
			p := parts(text, ",", 4)
			return Message{Departure: &Departure{Client: p[0], Stream: atoi(p[1]), Exited: p[2] == "1"}}, nil
		}
		if view, ok := decodeView(strings.TrimPrefix(published.Payload, "v")); ok {
			return Message{View: &view}, nil
		}
	}
}

var errResubscribed = errors.New("the subscription was interrupted")

// Close ends the subscription.
func (f *Feed) Close() { _ = f.subscription.Close() }
