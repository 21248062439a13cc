package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// Options says how to import.
type Options struct {
	// By is who imports. The history has it beside those who first made each change.
	By string
	// Replace lets the backup win where the store has something else.
	Replace bool
	// Scope bounds the standing overrides that may be replaced.
	Scope state.Patterns
}

// Plan is what an import would do.
type Plan struct {
	Items     []protocol.ImportItem
	Standings state.Standings
	Breakers  []store.Import

	Options
	now int64
}

// Compare works out the plan, and changes nothing.
func Compare(ctx context.Context, s *store.Store, file *protocol.Backup, opts Options) (*Plan, error) {
	p := &Plan{Items: []protocol.ImportItem{}, Options: opts, now: s.Now()}
	if err := p.addStandings(file.Standing, s.Standings()); err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range file.Breakers {
		names = append(names, entry.Name)
	}
	held := map[string]*store.Breaker{}
	if err := s.Glance(ctx, names, func(b *store.Breaker) { held[b.Name] = b }); err != nil {
		return nil, err
	}
	for _, entry := range file.Breakers {
		b := cmp.Or(held[entry.Name], &store.Breaker{})
		// Only the history shows a release that another change has followed.
		if entry.Override != nil && !b.HasOwnOverride() && b.LastAction != nil && lastRelease(b) == nil {
			whole, err := s.Get(ctx, b.Name)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
			b = cmp.Or(whole, b)
		}
		p.addBreaker(entry, b)
	}
	return p, nil
}

// undoing describes the event by which an operator has undone what was set at a time, or returns "".
func undoing(b *store.Breaker, e *state.Event, set time.Time, verb string) string {
	if e == nil || b.Time(e.At).Before(set) {
		return ""
	}
	return fmt.Sprintf("%s at %s by %s", verb, protocol.Dated(b.Time(e.At)), e.Actor)
}

// lastRelease returns the latest release of the breaker's own override that is known, or nil.
func lastRelease(b *store.Breaker) *state.Event {
	isRelease := func(e state.Event) bool { return e.Cause == state.Released && e.Standing == "" }
	if i := slices.IndexFunc(b.History, isRelease); i >= 0 {
		return &b.History[i]
	} else if b.LastAction != nil && isRelease(*b.LastAction) {
		return b.LastAction
	}
	return nil
}

// add notes an item, and reports whether it is to be written. inStore describes what is in its place, if anything is.
func (p *Plan) add(kind, name string, expired, same bool, inStore string) bool {
	item := protocol.ImportItem{Kind: kind, Name: name, Action: protocol.ImportRestored}
	switch {
	case expired:
		item.Action = protocol.ImportExpired
	case same:
		item.Action = protocol.ImportUnchanged
	case inStore != "" && p.Replace:
		item.Action, item.InStore = protocol.ImportReplaced, inStore
	case inStore != "":
		item.Action, item.InStore = protocol.ImportConflict, inStore
	}
	p.Items = append(p.Items, item)
	return item.Action == protocol.ImportRestored || item.Action == protocol.ImportReplaced
}

func (p *Plan) note(s protocol.Signature, detail string) state.Note {
	return state.Note{Actor: cmp.Or(s.Actor, "unknown"), Token: s.Token, Reason: s.Reason, Detail: detail, ImportedBy: p.By}
}

func (p *Plan) hasExpired(o *protocol.BackupOverride) bool { return !o.Forever && o.Until() <= p.now }

func lasting(o *protocol.BackupOverride) string {
	if o.Forever {
		return "forever"
	}
	return "until " + protocol.Dated(o.ExpiresAt.UTC())
}

func (p *Plan) addBreaker(entry protocol.BackupBreaker, b *store.Breaker) {
	held, change := entryOf(b), store.Import{Name: entry.Name, Tag: cmp.Or(b.Tag, "0")}
	if edit := entry.Edit; edit != nil {
		inStore := undoing(b, b.LastEdit, edit.At, "cleared")
		if held.Edit != nil {
			inStore = held.Edit.Policy.Set.String() + " by " + cmp.Or(held.Edit.Actor, "an operator")
		}
		if p.add("live_edit", entry.Name, false, held.Edit != nil && held.Edit.Policy.Set == edit.Policy.Set, inStore) {
			change.Edit, change.EditNote = &edit.Policy.Set, p.note(edit.Signature, edit.Policy.Set.String())
		}
	}
	if o := entry.Override; o != nil {
		other, inStore := held.Override, undoing(b, lastRelease(b), o.At, "released")
		if other != nil {
			inStore = fmt.Sprintf("forced %s %s by %s: %s", other.State, lasting(other), other.Actor, other.Reason)
		}
		if p.add("override", entry.Name, p.hasExpired(o), other != nil && other.State == o.State && other.Until() == o.Until(), inStore) {
			change.State, change.Until, change.Note = o.State, o.Until(), p.note(o.Signature, lasting(o))
		}
	}
	if change.Edit != nil || change.State != "" {
		p.Breakers = append(p.Breakers, change)
	}
}
