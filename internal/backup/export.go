// Package backup writes out what operators have set, reads it back, and works out what restoring it would change.
package backup

import (
	"context"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// Export returns the overrides and live edits that lie wholly within a scope.
func Export(ctx context.Context, s *store.Store, scope state.Patterns) (*protocol.Backup, error) {
	now := s.Now()
	out := &protocol.Backup{
		Format: protocol.BackupFormat, Namespace: s.Namespace(), ExportedAt: state.Time(now), Standing: []protocol.BackupStanding{}, Breakers: []protocol.BackupBreaker{},
	}
	for _, o := range s.Standings() {
		if !o.Over(now) && scope.Cover(o.Match) {
			out.Standing = append(out.Standing, protocol.BackupStanding{ID: o.ID, Match: o.Match, StartsAt: state.Time(o.From), BackupOverride: override(o.State, o.Until, state.Time(o.SetAt), o.Note)})
		}
	}
	names, err := s.AllNames(ctx)
	if err != nil {
		return nil, err
	}
	err = s.Glance(ctx, slices.DeleteFunc(names, func(name string) bool { return !scope.Match(name) }), func(b *store.Breaker) {
		if entry := entryOf(b); entry.Override != nil || entry.Edit != nil {
			out.Breakers = append(out.Breakers, entry)
		}
	})
	return out, err
}

func override(to state.State, until int64, at time.Time, note state.Note) protocol.BackupOverride {
	o := protocol.BackupOverride{State: to, Forever: until == 0, Signature: protocol.Sign(at, note)}
	if until > 0 {
		o.ExpiresAt = state.Time(until)
	}
	return o
}

func entryOf(b *store.Breaker) protocol.BackupBreaker {
	entry := protocol.BackupBreaker{Name: b.Name}
	if b.HasOwnOverride() && b.EndsAt == 0 {
		entry.Override = new(override(b.State, 0, b.Time(b.Since), b.Note))
	} else if b.HasOwnOverride() && b.EndsAt > b.Now {
		entry.Override = new(override(b.State, b.Time(b.EndsAt).UnixMilli(), b.Time(b.Since), b.Note))
	}
	if !b.Live.IsZero() {
		entry.Edit = &protocol.BackupEdit{Policy: state.Patch{Set: b.Live}}
		if e := b.LastEdit; e != nil {
			entry.Edit.Signature = protocol.Sign(b.Time(e.At), e.Note)
		}
	}
	return entry
}
