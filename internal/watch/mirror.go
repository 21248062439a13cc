// Package watch mirrors the breakers that are open, half-open, forced, ramping or edited, and fans their
// changes out to streams. It also advances breakers that no client touches, and
// repairs what the store's feed loses.
package watch

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// Mirror is one replica's mirror. It is safe for concurrent use.
type Mirror struct {
	store  *store.Store
	log    *slog.Logger
	depart func(store.Departure)
	// wake tells the repair loop that a breaker is due.
	wake chan struct{}
	// head is the serial of tail, for readers that do not hold the lock.
	head atomic.Int64
	// attempted gets a signal when the store has been read, or could not be.
	attempted chan struct{}
	// changeEnded gets a signal when ended gets an entry.
	changeEnded chan struct{}
	// standingChanged gets a signal when the standing overrides may have changed.
	standingChanged chan struct{}
	snapshots       snapshots

	mu    sync.Mutex
	views map[string]*mirrored
	due   map[string]bool
	// healthy says that the mirror holds what the store does, which may take no writes.
	healthy, readOnly bool
	// identity is the store's, as of the last time that all of it was read.
	identity string
	// touched holds the names that the feed changed while the store was being read.
	touched map[string]bool
	tail    *link
	// ended holds the last view of each operator's change that is gone, until the store has been asked why.
	ended  map[change]state.View
	losses Losses
}

type mirrored struct {
	view     state.View
	received time.Time
	timer    *time.Timer
}

func (b *mirrored) aged() state.View { return b.view.Aged(time.Since(b.received).Milliseconds()) }

// New returns a mirror that is not healthy until Run has read the store.
// It hands each departure on the feed to depart.
func New(s *store.Store, log *slog.Logger, depart func(store.Departure)) *Mirror {
	return &Mirror{
		store: s, log: log, depart: depart, wake: make(chan struct{}, 1), attempted: make(chan struct{}, 1), tail: newLink(),
		snapshots: snapshots{turn: make(chan struct{}, 1), newcomer: make(chan struct{}, 1)},
		views:     map[string]*mirrored{}, due: map[string]bool{}, touched: map[string]bool{},
		ended: map[change]state.View{}, changeEnded: make(chan struct{}, 1), standingChanged: make(chan struct{}, 1),
	}
}

// Access is what a replica can do with its store.
type Access int

// The levels of access.
const (
	NoAccess Access = iota
	ReadOnly
	ReadWrite
)

// Access reports how far the mirror is following the store.
func (m *Mirror) Access() Access {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !m.healthy:
		return NoAccess
	case m.readOnly:
		return ReadOnly
	}
	return ReadWrite
}

// Healthy reports whether the mirror is following a store that takes writes.
func (m *Mirror) Healthy() bool { return m.Access() == ReadWrite }

// AwaitFirstAttempt waits until Run has read the store, or failed to.
func (m *Mirror) AwaitFirstAttempt() { <-m.attempted }

// Views returns every breaker that the mirror holds, by name.
func (m *Mirror) Views() map[string]state.View {
	m.mu.Lock()
	defer m.mu.Unlock()
	views := make(map[string]state.View, len(m.views))
	for name, b := range m.views {
		views[name] = b.aged()
	}
	return views
}

// Run follows the store, through any failure, until the context ends.
func (m *Mirror) Run(ctx context.Context) {
	const retryEvery = 250 * time.Millisecond
	var workers sync.WaitGroup
	workers.Go(func() { m.reportLosses(ctx) })
	workers.Go(func() { m.followStandings(ctx) })
	defer workers.Wait()
	for logged := ""; ; {
		err := m.follow(ctx)
		if ctx.Err() != nil {
			break
		}
		m.mu.Lock()
		wasHealthy := m.healthy
		m.healthy = false
		m.mu.Unlock()
		nudge(m.attempted)
		fault := "the store is not answering"
		if errors.Is(err, store.ErrMisconfigured) {
			fault = store.ErrMisconfigured.Error()
		}
		if wasHealthy || fault != logged {
			m.log.Error(fault+"; clients fall back to their local circuits", "store", m.store.String(), "error", err)
			logged = fault
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryEvery):
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.views {
		m.hold(state.View{Name: name, State: state.Closed, Plain: true})
	}
}

// receive applies a view from the feed.
func (m *Mirror) receive(view state.View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held := m.views[view.Name]; held != nil && view.Version <= held.view.Version {
		// Either a repair got here first or the store went backwards. A read tells which.
		if view.Version < held.view.Version || view.Generation != held.view.Generation {
			m.markDue(view.Name)
		}
		return
	}
	m.touched[view.Name] = true
	m.hold(view)
	m.publish(wire.Frame{View: &view})
}

// hold puts a view in the mirror, and arranges to look again when it is due to change.
func (m *Mirror) hold(view state.View) {
	if held := m.views[view.Name]; held != nil {
		if held.timer != nil {
			held.timer.Stop()
		}
		m.noteEndedChanges(held.aged(), view)
	}
	if view.Plain {
		delete(m.views, view.Name)
		return
	}
	b := &mirrored{view: view, received: time.Now()}
	// A view that is due already comes from a store that takes no writes. The audit returns to it.
	if wait, due := view.DueIn(); due && wait > 0 {
		b.timer = time.AfterFunc(state.Duration(wait+1), func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.markDue(view.Name)
		})
	}
	m.views[view.Name] = b
}

func (m *Mirror) markDue(name string) {
	m.due[name] = true
	nudge(m.wake)
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
