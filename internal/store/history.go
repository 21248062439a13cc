package store

import (
	"context"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// versionLead is how far, in milliseconds, a burst of changes can put a version ahead of the time that it starts from.
const versionLead = 1000

// Recorded reports whether the store can account for a change to a breaker after
// the given version: by an event with one of the causes, by the breaker's
// deletion, or by a history that has moved on too far to tell.
func (s *Store) Recorded(ctx context.Context, name string, version int64, causes []state.Cause) (bool, error) {
	b, fields, err := s.readHash(ctx, name)
	if err != nil || b.View.Version <= version {
		return false, err
	}
	since := version - versionLead
	overwritten := len(b.History) > 0 && atoi(fields["events"]) > int64(len(b.History)) && b.History[len(b.History)-1].At > version
	return overwritten || fields["deleted_by"] != "" || slices.ContainsFunc(b.History, func(e state.Event) bool {
		return e.At >= since && slices.Contains(causes, e.Cause)
	}), nil
}

// NoticeLength is how long, in milliseconds, operators are told of a deletion or a wipe.
const NoticeLength = 24 * 3600 * 1000

// Deletion returns the event with which an operator lately deleted a breaker of this name, or nil.
func (b *Breaker) Deletion() *state.Event {
	i := slices.IndexFunc(b.History, func(e state.Event) bool { return e.Cause == state.Deleted && e.At > b.Now-NoticeLength })
	if i < 0 {
		return nil
	}
	return &b.History[i]
}

// Remains returns what is stored under the name of a breaker that is missing, which is at most its Deletion.
func (s *Store) Remains(ctx context.Context, name string) (*Breaker, error) {
	b, _, err := s.readHash(ctx, name)
	return b, err
}
