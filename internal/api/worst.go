package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// readsPerList is about as many breakers as can be read in a second. A list of more ranks the rest as earlier lists found them.
	readsPerList     = 10_000
	sightingLifetime = 30 * time.Second
)

// sighting is what a list needs of a breaker in order to rank, filter and count it.
type sighting struct {
	protocol.Condition
	name           string
	state          state.State
	forced, edited bool
	version        int64
	badness        float64
	at             time.Time
}

func sight(b *store.Breaker) *sighting {
	s := &sighting{Condition: health.Judge(b), name: b.Name, state: b.State, forced: b.Forced, edited: !b.Live.IsZero(), version: b.Version, at: time.Now()}
	s.badness = s.Badness(b.State, b.Forced)
	return s
}

// sightings holds those of the lists that were too long to read whole.
type sightings struct {
	mu     sync.Mutex
	byName map[string]*sighting
}

// update adds sightings, drops those that are too old, and returns a copy of the rest.
func (s *sightings) update(fresh map[string]*sighting) map[string]*sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]*sighting{}
	}
	maps.Copy(s.byName, fresh)
	maps.DeleteFunc(s.byName, func(_ string, b *sighting) bool { return b == nil || time.Since(b.at) > sightingLifetime })
	return maps.Clone(s.byName)
}

// mostWorthReading puts first the names whose circuits have changed since they were read, and then those that were read longest ago.
func mostWorthReading(names []string, known map[string]*sighting, views map[string]state.View) []string {
	var changed, unseen, seen []string
	for _, name := range names {
		switch view, notable := views[name]; {
		case notable && (known[name] == nil || known[name].version < view.Version):
			changed = append(changed, name)
		case known[name] == nil:
			unseen = append(unseen, name)
		default:
			seen = append(seen, name)
		}
	}
	slices.SortFunc(seen, func(a, b string) int { return known[a].at.Compare(known[b].at) })
	return slices.Concat(changed, unseen, seen)
}

// survey reads at most so many breakers. It returns a sighting of each named one that exists, in order,
// and counts in the list those of which it has none.
func (a *API) survey(ctx context.Context, names []string, most int, list *protocol.List) (all []*sighting, err error) {
	var earlier map[string]*sighting
	toRead := names
	if len(names) > most {
		earlier = a.sightings.update(nil)
		toRead = mostWorthReading(names, earlier, a.Mirror.Views())[:most]
	}
	fresh := make(map[string]*sighting, len(toRead))
	for _, name := range toRead {
		fresh[name] = nil // unless it exists
	}
	if err := noteUnread(list, a.Store.Glance(ctx, toRead, func(b *store.Breaker) { fresh[b.Name] = sight(b) })); err != nil {
		return nil, err
	}
	if len(names) > most {
		earlier = a.sightings.update(fresh)
	}
	for _, name := range names {
		b, wasRead := fresh[name]
		if b = cmp.Or(b, earlier[name]); b != nil {
			all = append(all, b)
		} else if !wasRead {
			list.Unread++
		}
	}
	return all, nil
}

// worstNames returns one page of the worst-first order, and gives the list what sums up all pages.
func (a *API) worstNames(ctx context.Context, q *listQuery, list *protocol.List) ([]string, error) {
	names, err := a.Store.AllNames(ctx)
	if err != nil {
		return nil, err
	}
	all, err := a.survey(ctx, slices.DeleteFunc(names, q.skipsName), readsPerList, list)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(all, func(a, b *sighting) int { return cmp.Compare(b.badness, a.badness) })
	var headline health.Headline
	names, list.Totals, list.NameTotals = names[:0], &protocol.Totals{}, &protocol.Totals{}
	for _, b := range all {
		headline.Add(b.name, b.Condition)
		if list.NameTotals.Count(b.state, b.forced, b.Health); q.wants(b) {
			list.Totals.Count(b.state, b.forced, b.Health)
			names = append(names, b.name)
		}
	}
	if list.Headline = new(headline.Describe()); list.Unread > 0 {
		list.Headline.Text = fmt.Sprintf("%s could not be read yet. Of the rest: %s", protocol.Plural(int64(list.Unread), "breaker"), list.Headline.Text)
		if !list.Headline.Health.Losing() {
			list.Headline.Health = protocol.Unknown
		}
	}
	if names = names[min(q.offset, len(names)):]; len(names) > q.limit {
		names, list.NextOffset = names[:q.limit], q.offset+q.limit
	}
	return names, nil
}
