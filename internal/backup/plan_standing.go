package backup

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

func (p *Plan) addStandings(entries []protocol.BackupStanding, held state.Standings) error {
	var saved state.Standings
	for _, entry := range entries {
		if other := held.Find(entry.ID); other != nil && !p.Scope.Cover(other.Match) {
			return &wire.Problem{Title: "Forbidden", Status: http.StatusForbidden, Detail: "the id " + entry.ID + " is that of a standing override outside the token's scope"}
		}
		saved = append(saved, state.Standing{
			ID: entry.ID, Match: entry.Match, State: entry.State, SetAt: max(0, entry.At.UnixMilli()), From: entry.StartsAt.UnixMilli(), Until: entry.Until(),
			Note: p.note(entry.Signature, lasting(&entry.BackupOverride)),
		})
	}
	live := slices.DeleteFunc(slices.Clone(held), func(o state.Standing) bool { return o.Over(p.now) })
	total := len(live)
	for _, o := range saved {
		var rivals state.Standings
		var inStore []string
		for _, other := range live {
			// One that the file also has is no rival: the two stood together before.
			if other.ID == o.ID || other.Match == o.Match && other.Meets(&o, p.now) && !hasTerms(saved, &other) {
				rivals, inStore = append(rivals, other), append(inStore, protocol.DescribeStanding(&other, p.now).Summary)
			}
		}
		if other := held.Find(o.ID); other != nil && other.EndedAt > 0 && rivals == nil {
			inStore = []string{fmt.Sprintf("ended at %s by %s", protocol.Dated(state.Time(other.EndedAt)), other.EndNote.Actor)}
		}
		if !p.add("standing_override", string(o.Match), o.Over(p.now), hasTerms(live, &o), strings.Join(inStore, "; ")) {
			continue
		}
		for _, rival := range rivals {
			if p.Standings.Find(rival.ID) == nil {
				rival.EndedAt, rival.EndNote = p.now, state.Note{Actor: p.By, Reason: "replaced by an import"}
				p.Standings, total = append(p.Standings, rival), total-1
			}
		}
		// A breaker knows the override that it is under by its id, so one with other terms needs another.
		if live.Find(o.ID) != nil {
			o.ID = store.NewStandingID()
		}
		p.Standings, total = append(p.Standings, o), total+1
	}
	if total > store.MaxStanding {
		return store.ErrTooManyStanding
	}
	return nil
}

// hasTerms reports whether the list has an override that does just what o does.
func hasTerms(list state.Standings, o *state.Standing) bool {
	return slices.ContainsFunc(list, func(other state.Standing) bool {
		return other.Match == o.Match && other.State == o.State && other.From == o.From && other.Until == o.Until
	})
}
