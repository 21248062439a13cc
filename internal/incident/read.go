package incident

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/lease"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// ErrNotFound is the error of an id that no incident has.
var ErrNotFound = errors.New("no such incident")

// Recent returns the incidents that are in progress, or have ended within the last minute.
func Recent(ctx context.Context, s *store.Store) ([]*Record, error) {
	return lease.ReadState[[]*Record](ctx, s, storedName)
}

// encodeEnded puts the id and the name first, so that a search need not decode the rest.
func encodeEnded(incident protocol.Incident) string {
	return incident.ID + " " + incident.Breaker + " " + string(wire.JSON(incident))
}

// Query selects incidents.
type Query struct {
	// Wants is given each one's breaker and id.
	Wants func(breaker, id string) bool
	// Ongoing, if set, asks for only those that are in progress, or only those that are not.
	Ongoing *bool
	// After is an id. Only older incidents are selected.
	After string
	Limit int
}

// IsID reports whether text could be an incident's id.
func IsID(text string) bool {
	_, ok := startOf(text)
	return ok
}

// compareAge puts the newer incident first.
func compareAge(a, b string) int {
	startA, _ := startOf(a)
	startB, _ := startOf(b)
	return cmp.Or(cmp.Compare(startB, startA), cmp.Compare(b, a))
}

// List returns a page of incidents, newest first.
func List(ctx context.Context, s *store.Store, q Query) (protocol.Incidents, error) {
	page := protocol.Incidents{Incidents: []protocol.Incident{}}
	recent, err := Recent(ctx, s)
	if err != nil {
		return page, err
	}
	listed := map[string]bool{}
	wants := func(breaker, id string) bool {
		return !listed[id] && q.Wants(breaker, id) && (q.After == "" || compareAge(q.After, id) < 0)
	}
	for _, record := range recent {
		if wants(record.Breaker, record.ID) && (q.Ongoing == nil || *q.Ongoing == (record.EndedAt == nil)) {
			page.Incidents = append(page.Incidents, record.at(s.Now()))
		}
		listed[record.ID] = true
	}
	if q.Ongoing == nil || !*q.Ongoing {
		from, paging := startOf(q.After)
		if !paging {
			from = 1 << 53
		}
		enough := len(page.Incidents) + q.Limit + 1
		err = ended(s).Walk(ctx, from, 0, func(text string) bool {
			var incident protocol.Incident
			if p := strings.SplitN(text, " ", 3); len(p) == 3 && wants(p[1], p[0]) && json.Unmarshal([]byte(p[2]), &incident) == nil {
				page.Incidents, listed[incident.ID] = append(page.Incidents, incident), true
			}
			return len(page.Incidents) < enough
		})
	}
	slices.SortFunc(page.Incidents, func(a, b protocol.Incident) int { return compareAge(a.ID, b.ID) })
	if len(page.Incidents) > q.Limit {
		page.Incidents, page.Next = page.Incidents[:q.Limit], page.Incidents[q.Limit-1].ID
	}
	for i := range page.Incidents {
		page.Incidents[i] = Summarized(page.Incidents[i])
	}
	return page, err
}

// Get returns one incident.
func Get(ctx context.Context, s *store.Store, id string) (protocol.Incident, error) {
	if !IsID(id) {
		return protocol.Incident{}, ErrNotFound
	}
	// The id with a letter more sorts just before it, so the search starts there.
	page, err := List(ctx, s, Query{Wants: func(_, other string) bool { return other == id }, After: id + "z", Limit: 1})
	if err != nil || len(page.Incidents) == 0 {
		return protocol.Incident{}, cmp.Or(err, ErrNotFound)
	}
	return page.Incidents[0], nil
}
