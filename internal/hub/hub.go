// Package hub mirrors the breakers that are not plainly closed, and fans their
// changes out to streams. It also advances breakers that no client touches, and
// repairs what the store's feed loses.
package hub

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// Hub is one replica's mirror. It is safe for concurrent use.
type Hub struct {
	store *store.Store
	log   *slog.Logger
	// wake tells the repair loop that a breaker is due.
	wake chan struct{}
	// head is the serial of tail, for readers that do not hold the lock.
	head atomic.Int64
	// attempted gets a signal when the store has been read, or could not be.
	attempted chan struct{}

	mu      sync.Mutex
	mirror  map[string]*mirrored
	due     map[string]bool
	healthy bool
	// identity is the store's, as of the last time that all of it was read.
	identity string
	// touched holds the names that the feed changed while the store was being read.
	touched  map[string]bool
	tail     *link
	snapshot cachedSnapshot
}

type mirrored struct {
	view     state.View
	received time.Time
	timer    *time.Timer
}

func (m *mirrored) aged() state.View { return m.view.Aged(time.Since(m.received).Milliseconds()) }

// New returns a hub that is not healthy until Run has read the store.
func New(s *store.Store, log *slog.Logger) *Hub {
	return &Hub{
		store: s, log: log, wake: make(chan struct{}, 1), attempted: make(chan struct{}, 1), tail: newLink(),
		mirror: map[string]*mirrored{}, due: map[string]bool{}, touched: map[string]bool{},
	}
}

// Healthy reports whether the mirror is following the store.
func (h *Hub) Healthy() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.healthy
}

// AwaitFirstAttempt waits until Run has read the store, or failed to.
func (h *Hub) AwaitFirstAttempt() { <-h.attempted }

// Views returns every breaker that is not plainly closed, by name.
func (h *Hub) Views() map[string]state.View {
	h.mu.Lock()
	defer h.mu.Unlock()
	views := make(map[string]state.View, len(h.mirror))
	for name, m := range h.mirror {
		views[name] = m.aged()
	}
	return views
}

// Run follows the store, through any failure, until the context ends.
func (h *Hub) Run(ctx context.Context) {
	const retryEvery = 250 * time.Millisecond
	for first := true; ; first = false {
		err := h.follow(ctx)
		if ctx.Err() != nil {
			break
		}
		h.mu.Lock()
		wasHealthy := h.healthy
		h.healthy = false
		h.mu.Unlock()
		nudge(h.attempted)
		if wasHealthy || first {
			h.log.Error("the store is not answering; clients fall back to their local circuits", "store", h.store.String(), "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryEvery):
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for name := range h.mirror {
		h.hold(state.View{Name: name, State: state.Closed})
	}
}

// receive applies a view from the feed.
func (h *Hub) receive(view state.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.mirror[view.Name]; held != nil && view.Version <= held.view.Version {
		// Either a repair got here first or the store went backwards. A read tells which.
		if view.Version < held.view.Version || view.Generation != held.view.Generation {
			h.markDue(view.Name)
		}
		return
	}
	h.touched[view.Name] = true
	h.hold(view)
	h.publish(wire.Frame{View: &view})
}

// hold puts a view in the mirror, and arranges to look again when it is due to change.
func (h *Hub) hold(view state.View) {
	if held := h.mirror[view.Name]; held != nil && held.timer != nil {
		held.timer.Stop()
	}
	if view.Plain() {
		delete(h.mirror, view.Name)
		return
	}
	m := &mirrored{view: view, received: time.Now()}
	if wait, due := view.DueIn(); due {
		m.timer = time.AfterFunc(state.Duration(wait+1), func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.markDue(view.Name)
		})
	}
	h.mirror[view.Name] = m
}

func (h *Hub) markDue(name string) {
	h.due[name] = true
	nudge(h.wake)
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
