package hub

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	auditEvery = time.Second
	// Each audit checks this many names of the index, and as many of the mirror.
	auditSize = 2500
)

// repair reads the whole store once. Then it advances breakers as they fall
// due, and audits the mirror against the store for changes that the feed lost.
func (h *Hub) repair(ctx context.Context, identity string) error {
	names, err := h.store.AllNames(ctx)
	if err != nil {
		return err
	}
	h.mu.Lock()
	names = slices.AppendSeq(names, maps.Keys(h.mirror))
	h.mu.Unlock()
	if err := h.audit(ctx, names); err != nil {
		return err
	}
	h.mu.Lock()
	if !h.healthy {
		h.log.Info("following the store", "store", h.store.String(), "namespace", h.store.Namespace())
	}
	h.healthy, h.identity = true, identity
	h.publishSnapshot()
	h.mu.Unlock()
	nudge(h.attempted)

	var after string
	var unaudited []string
	for tick := time.Tick(auditEvery); ; {
		// Failures here may concern one node of a cluster. The pulse judges the
		// store's health, and the next audit tries again.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-h.wake:
			h.mu.Lock()
			due := slices.Collect(maps.Keys(h.due))
			clear(h.due)
			h.mu.Unlock()
			_ = h.reread(ctx, due)
		case <-tick:
			names, _ := h.store.Names(ctx, after, auditSize)
			if after = ""; len(names) == auditSize {
				after = names[auditSize-1]
			}
			if len(unaudited) == 0 {
				h.mu.Lock()
				unaudited = slices.Collect(maps.Keys(h.mirror))
				clear(h.touched) // or it would grow while nothing needs rereading
				h.mu.Unlock()
			}
			n := min(auditSize, len(unaudited))
			_ = h.audit(ctx, append(names, unaudited[:n]...))
			unaudited = unaudited[n:]
		}
	}
}

// audit rereads the names on which the mirror is wrong or overdue.
func (h *Hub) audit(ctx context.Context, names []string) error {
	notices, err := h.store.Notices(ctx, names)
	var wrong []string
	h.mu.Lock()
	for name, version := range notices {
		held := h.mirror[name]
		if held == nil && version != 0 || held != nil && (held.view.Version != version || held.overdue()) {
			wrong = append(wrong, name)
		}
	}
	h.mu.Unlock()
	return errors.Join(err, h.reread(ctx, wrong))
}

func (m *mirrored) overdue() bool {
	wait, due := m.view.DueIn()
	return due && time.Since(m.received) > state.Duration(wait)
}

// reread takes the store's word on some names, whatever their versions.
func (h *Hub) reread(ctx context.Context, names []string) error {
	// Small steps keep each view's durations fresh when it is applied.
	for chunk := range slices.Chunk(names, 100) {
		h.mu.Lock()
		clear(h.touched)
		h.mu.Unlock()
		views, err := h.store.Views(ctx, chunk)
		h.correct(views)
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *Hub) correct(views []state.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wentBack := false
	for _, view := range views {
		held := h.mirror[view.Name]
		if h.touched[view.Name] || held == nil && view.Plain() {
			continue
		}
		if view.Version == 0 { // the breaker is gone
			view.Version = held.view.Version + 1
		}
		h.hold(view)
		// The mirror keeps no plain views, so readers may hold one that is newer.
		if held != nil && view.Version > held.view.Version {
			h.publish(wire.Frame{View: &view})
		} else if held == nil || view.Version < held.view.Version || view.Generation != held.view.Generation {
			wentBack = true
		}
	}
	// Readers ignore a view that is not newer, but never a snapshot.
	if wentBack {
		h.publishSnapshot()
	}
}
