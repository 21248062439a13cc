// Package notify tells the config file's receivers of incidents, overrides and a wiped store.
//
// Each receiver has an outbox in the store, and a courier on every replica. One of those couriers at a time holds
// the outbox. It collects updates, joins those of one type into a message, saves the message, sends it, and only
// then forgets it. So a replica that dies leaves its message, with the same id, to the next. A receiver's failures
// hold up only its own courier. Nothing is sent while the store takes no writes.
package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// ErrUnknown is the error of a name that no receiver has.
var ErrUnknown = errors.New("no such receiver")

// Notifier is one replica's part in notifying. It is safe for concurrent use.
type Notifier struct {
	store   *store.Store
	log     *slog.Logger
	changed chan struct{}

	mu       sync.Mutex
	couriers []*courier
	// unfiled holds the notices that the store did not take.
	unfiled []notice
}

// New returns a notifier that has no receivers yet.
func New(s *store.Store, log *slog.Logger) *Notifier {
	return &Notifier{store: s, log: log, changed: make(chan struct{}, 1)}
}

// SetReceivers replaces the receivers. One that keeps its name keeps its outbox, which is tried again at once.
func (n *Notifier) SetReceivers(receivers []config.Receiver) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var couriers []*courier
	for _, receiver := range receivers {
		c := find(n.couriers, receiver.Name)
		if c == nil {
			c = newCourier(n.store, n.log, receiver.Name)
		}
		c.receiver.Store(&receiver)
		c.retryNow.Store(true)
		couriers = append(couriers, c)
	}
	n.couriers = couriers
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

func find(couriers []*courier, name string) *courier {
	if i := slices.IndexFunc(couriers, func(c *courier) bool { return c.name == name }); i >= 0 {
		return couriers[i]
	}
	return nil
}

func (n *Notifier) current() []*courier {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.couriers
}

// Run delivers until the context ends.
func (n *Notifier) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	running := map[*courier]context.CancelFunc{}
	for tick := time.Tick(stepEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			n.file(ctx)
			continue
		case <-n.changed:
		}
		couriers := n.current()
		for c, stop := range running {
			if !slices.Contains(couriers, c) {
				stop()
				delete(running, c)
			}
		}
		for _, c := range couriers {
			if running[c] == nil {
				own, stop := context.WithCancel(ctx)
				running[c] = stop
				workers.Go(func() { c.run(own) })
			}
		}
	}
}

// Observe files an operator's override with the store. It does so before the
// operator is answered, so that the message does not depend on this replica.
func (n *Notifier) Observe(effect store.Effect) {
	for _, e := range effect.Events {
		// A standing override is told of once, and not for each breaker that it reaches.
		if (e.Cause == state.Forced || e.Cause == state.Released) && e.Standing == "" {
			n.TellOfOverride(effect.Name, protocol.DescribeEvent(e, state.Time))
		}
	}
}

// TellOfOverride files the setting or the ending of an override, on a name or a pattern.
func (n *Notifier) TellOfOverride(name string, event protocol.Event) {
	n.file(context.Background(), notice{update: update{ID: store.NewID(), Type: overrideChanged, At: event.At.UnixMilli(), Breaker: name, Event: &event}})
}

// file puts notices in the store, with any that it did not take before.
func (n *Notifier) file(ctx context.Context, notices ...notice) {
	n.mu.Lock()
	notices, n.unfiled = append(n.unfiled, notices...), nil
	n.mu.Unlock()
	if fileNotices(ctx, n.store, notices) != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.unfiled = append(notices[max(0, len(notices)-maxNotices):], n.unfiled...)
	}
}

// Receivers describes the receivers, as of a second ago, whichever replica delivers to them.
func (n *Notifier) Receivers() (receivers []protocol.Receiver) {
	for _, c := range n.current() {
		receivers = append(receivers, c.describe())
	}
	return receivers
}

// Test sends a sample from this replica, once. If it arrives, whatever is waiting is tried again at once.
func (n *Notifier) Test(ctx context.Context, name, by string) (protocol.Receiver, error) {
	c := find(n.current(), name)
	if c == nil {
		return protocol.Receiver{}, n.unknown(name)
	}
	sample := update{ID: store.NewID(), Type: tested, At: time.Now().UnixMilli(), By: by}
	if failed := send(ctx, c.receiver.Load(), newMessage(n.store.Namespace(), name, []update{sample})); failed != nil {
		return protocol.Receiver{}, fmt.Errorf("%s did not take the sample: %s", name, failed.reason)
	}
	n.file(ctx, notice{update: sample, Receiver: name})
	described := c.describe()
	described.FailingSince, described.Error = nil, ""
	return described, nil
}

func (n *Notifier) unknown(name string) error {
	var names []string
	for _, c := range n.current() {
		names = append(names, c.name)
	}
	if len(names) == 0 {
		return fmt.Errorf("%w: %.60q; this server has no notify list, which goes in its --config file", ErrUnknown, name)
	}
	return fmt.Errorf("%w: %.60q; this server has %s", ErrUnknown, name, strings.Join(names, ", "))
}
