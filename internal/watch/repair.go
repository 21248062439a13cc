package watch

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
// refusal is why the store takes no writes, if it takes none.
func (m *Mirror) repair(ctx context.Context, identity string, refusal error) error {
	names, err := m.store.AllNames(ctx)
	if err != nil {
		return err
	}
	m.mu.Lock()
	names = slices.AppendSeq(names, maps.Keys(m.views))
	m.mu.Unlock()
	if err := m.audit(ctx, names); err != nil {
		return err
	}
	m.resume(identity, refusal)
	nudge(m.attempted)

	var after string
	var unaudited []string
	for tick := time.Tick(auditEvery); ; {
		// Failures here may concern one node of a cluster. The heartbeat judges the
		// store's health, and the next audit tries again.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.wake:
			m.mu.Lock()
			due := slices.Collect(maps.Keys(m.due))
			clear(m.due)
			m.mu.Unlock()
			_ = m.reread(ctx, due)
		case <-tick:
			names, _ := m.store.Names(ctx, after, auditSize)
			if after = ""; len(names) == auditSize {
				after = names[auditSize-1]
			}
			if len(unaudited) == 0 {
				m.mu.Lock()
				unaudited = slices.Collect(maps.Keys(m.views))
				clear(m.touched) // or it would grow while nothing needs rereading
				m.mu.Unlock()
			}
			n := min(auditSize, len(unaudited))
			_ = m.audit(ctx, append(names, unaudited[:n]...))
			unaudited = unaudited[n:]
		}
	}
}

// resume opens the mirror to readers, once it holds what the store does.
func (m *Mirror) resume(identity string, refusal error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.identity != "" && m.identity != identity {
		m.losses.Wipes++
		m.log.Error("the store has lost its data; every breaker starts again closed", "store", m.store.String())
	}
	switch {
	case refusal != nil:
		m.log.Error("the store takes no writes; overrides hold, and otherwise clients fall back to their local circuits", "store", m.store.String(), "error", refusal)
	case !m.healthy || m.readOnly:
		m.log.Info("following the store", "store", m.store.String(), "namespace", m.store.Namespace())
	}
	m.healthy, m.readOnly, m.identity = true, refusal != nil, identity
	m.publishSnapshot()
	nudge(m.standingChanged)
}

// audit rereads the names on which the mirror is wrong or overdue.
func (m *Mirror) audit(ctx context.Context, names []string) error {
	versions, err := m.store.AuditVersions(ctx, names)
	var wrong []string
	m.mu.Lock()
	for name, version := range versions {
		held := m.views[name]
		if held == nil && version != 0 || held != nil && (held.view.Version != version || held.overdue()) {
			wrong = append(wrong, name)
		}
	}
	m.mu.Unlock()
	return errors.Join(err, m.reread(ctx, wrong))
}

// overdue reports whether time alone may have changed the breaker.
func (b *mirrored) overdue() bool {
	wait, due := b.view.DueIn()
	return due && time.Since(b.received) > state.Duration(wait)
}

// reread reloads some breakers, even if their versions are lower.
func (m *Mirror) reread(ctx context.Context, names []string) error {
	// Small steps keep each view's durations fresh when it is applied.
	for chunk := range slices.Chunk(names, 100) {
		m.mu.Lock()
		clear(m.touched)
		m.mu.Unlock()
		views, err := m.store.Views(ctx, chunk)
		m.correct(views)
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) correct(views []state.View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wentBack := false
	for _, view := range views {
		held := m.views[view.Name]
		if m.touched[view.Name] || held == nil && view.Plain {
			continue
		}
		if view.Version == 0 { // the breaker is gone
			view.Version = held.view.Version + 1
		}
		m.hold(view)
		// The mirror keeps no plain views, so readers may hold one that is newer.
		if held != nil && view.Version > held.view.Version {
			m.publish(wire.Frame{View: &view})
		} else if held == nil || view.Version < held.view.Version || view.Generation != held.view.Generation {
			wentBack = true
		}
	}
	// Readers ignore a view that is not newer, but never a snapshot.
	if wentBack {
		m.publishSnapshot()
	}
}
