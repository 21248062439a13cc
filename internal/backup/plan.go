package backup

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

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
	held, tags := map[string]protocol.BackupBreaker{}, map[string]string{}
	err := s.Glance(ctx, names, func(b *store.Breaker) { held[b.Name], tags[b.Name] = entryOf(b), b.Tag })
	for _, entry := range file.Breakers {
		p.addBreaker(entry, held[entry.Name], cmp.Or(tags[entry.Name], "0"))
	}
	return p, err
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

func (p *Plan) addStandings(saved []protocol.BackupStanding, held state.Standings) error {
	live := 0
	for _, o := range held {
		if !o.Over(p.now) {
			live++
		}
	}
	for _, entry := range saved {
		o := state.Standing{
			ID: entry.ID, Match: entry.Match, State: entry.State, SetAt: max(0, entry.At.UnixMilli()), From: entry.StartsAt.UnixMilli(), Until: entry.Until(),
			Note: p.note(entry.Signature, lasting(&entry.BackupOverride)),
		}
		var same bool
		var inStore string
		switch other := held.Find(o.ID); {
		case other == nil:
		case !p.Scope.Cover(other.Match):
			return &protocol.Problem{Title: "Forbidden", Status: http.StatusForbidden, Detail: "the id " + o.ID + " is that of a standing override outside the token's scope"}
		case other.EndedAt > 0:
			inStore = fmt.Sprintf("ended at %s by %s", protocol.Dated(utc(other.EndedAt)), other.EndNote.Actor)
		default:
			same = other.Match == o.Match && other.State == o.State && other.From == o.From && other.Until == o.Until
			inStore = protocol.DescribeStanding(other, p.now).Summary
		}
		if !p.add("standing_override", string(o.Match), p.hasExpired(&entry.BackupOverride), same, inStore) {
			continue
		}
		if other := held.Find(o.ID); other == nil || other.Over(p.now) {
			live++
		} else {
			// A breaker knows the override that it is under by its id, so one with other terms needs another.
			ended := *other
			ended.EndedAt, ended.EndNote = p.now, state.Note{Actor: p.By, Reason: "replaced by an import"}
			o.ID, p.Standings = store.NewStandingID(), append(p.Standings, ended)
		}
		p.Standings = append(p.Standings, o)
	}
	if live > store.MaxStanding {
		return store.ErrTooManyStanding
	}
	return nil
}

func (p *Plan) addBreaker(entry, held protocol.BackupBreaker, tag string) {
	change := store.Import{Name: entry.Name, Tag: tag}
	if edit := entry.Edit; edit != nil {
		var inStore string
		if held.Edit != nil {
			inStore = held.Edit.Policy.Set.String() + " by " + cmp.Or(held.Edit.Actor, "an operator")
		}
		if p.add("live_edit", entry.Name, false, held.Edit != nil && held.Edit.Policy.Set == edit.Policy.Set, inStore) {
			change.Edit, change.EditNote = &edit.Policy.Set, p.note(edit.Signature, edit.Policy.Set.String())
		}
	}
	if o := entry.Override; o != nil {
		var inStore string
		other := held.Override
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
