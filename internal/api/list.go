package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	defaultPage = 1000
	maxPage     = 5000
	// namingRows bounds the rows of a list for which the members are read, so that the words can name them.
	namingRows = 10
)

type listQuery struct {
	nameFilter
	health protocol.Health
	state  state.State
	forced *bool
	edited *bool
	worst  bool
	limit  int
	offset int
	after  string
}

func parseListQuery(r *http.Request) (q listQuery, err error) {
	values := r.URL.Query()
	q.after = values.Get("after")
	if q.nameFilter, err = parseNameFilter(r); err != nil {
		return q, err
	}
	if values.Has("health") {
		if q.health, err = keyword("health", values.Get("health"), protocol.OK, protocol.Degraded, protocol.Down, protocol.Unknown); err != nil {
			return q, err
		}
	}
	if values.Has("state") {
		if q.state, err = keyword("state", values.Get("state"), state.Closed, state.Open, state.HalfOpen); err != nil {
			return q, err
		}
	}
	if q.forced, err = queryFilter(r, "forced"); err != nil {
		return q, err
	}
	if q.edited, err = queryFilter(r, "edited"); err != nil {
		return q, err
	}
	if q.limit, err = queryLimit(r, defaultPage, maxPage); err != nil {
		return q, err
	}
	if q.offset, err = strconv.Atoi(cmp.Or(values.Get("offset"), "0")); err != nil || q.offset < 0 {
		return q, badInput(errors.New("offset takes a whole number, from 0 up"))
	}
	order, err := keyword("order", cmp.Or(values.Get("order"), "name"), "name", "worst")
	if q.worst = order == "worst"; q.worst && q.after != "" {
		return q, badInput(errors.New("after pages by name, so it cannot go with order=worst; use offset"))
	} else if err == nil && !q.worst && values.Has("offset") {
		return q, badInput(errors.New("offset goes with order=worst; by name, page with after"))
	}
	return q, err
}

// queryFilter returns nil if the switch is not given.
func queryFilter(r *http.Request, key string) (*bool, error) {
	on, err := querySwitch(r, key)
	if !r.URL.Query().Has(key) {
		return nil, nil
	}
	return &on, err
}

func queryLimit(r *http.Request, byDefault, most int) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(byDefault)))
	if err != nil || limit < 1 || limit > most {
		return 0, badInput(fmt.Errorf("limit takes 1 to %d", most))
	}
	return limit, nil
}

// nameFilter is the caller's scope; the parameter match, which is exact; and q, which is what a person types into a search box.
type nameFilter struct {
	scope, match state.Patterns
	search       state.Pattern
}

func parseNameFilter(r *http.Request) (f nameFilter, err error) {
	f.search = state.Pattern("*" + strings.ToLower(strings.TrimSpace(r.URL.Query().Get("q"))) + "*")
	f.scope = scopeOf(r)
	f.match, err = queryPatterns(r)
	return f, err
}

func (f *nameFilter) skipsName(name string) bool {
	return !f.scope.Match(name) || !f.match.Match(name) || !f.search.Match(strings.ToLower(name))
}

func (q *listQuery) wants(b *sighting) bool {
	return (q.state == "" || q.state == b.state) && (q.forced == nil || *q.forced == b.forced) &&
		(q.edited == nil || *q.edited == b.edited) && (q.health == "" || q.health == b.Health)
}

// noteUnread counts in the list the breakers of a shard that did not answer, and returns any other error.
func noteUnread(list *protocol.List, err error) error {
	unread, err := store.Skipped(err)
	list.Unread += len(unread)
	return err
}

func (a *API) list(w http.ResponseWriter, r *http.Request) error {
	q, err := parseListQuery(r)
	if err != nil {
		return err
	}
	list := protocol.List{Breakers: []protocol.Breaker{}}
	var names []string
	if q.worst {
		names, err = a.worstNames(r.Context(), &q, &list)
	} else {
		names, err = a.pageOfNames(r.Context(), &q, &list)
	}
	if err != nil {
		return err
	}
	breakers, err := a.Store.Summaries(r.Context(), names)
	if err = noteUnread(&list, err); err != nil {
		return err
	}
	naming := namingRows
	for _, b := range breakers {
		if !q.wants(sight(b)) {
			continue
		}
		row := a.describe(b)
		if naming > 0 && (row.Trouble == protocol.CutOff || row.Trouble == protocol.AwaitsQuorum) {
			naming--
			if whole, err := a.Store.Get(r.Context(), b.Name); err == nil {
				row = a.describe(whole)
			}
		}
		row.Members, row.Timeline = nil, nil
		list.Breakers = append(list.Breakers, row)
	}
	return reply(w, list)
}

func (a *API) pageOfNames(ctx context.Context, q *listQuery, list *protocol.List) (page []string, err error) {
	batch := max(q.limit+1, defaultPage)
	for after, more := q.after, true; more && len(page) <= q.limit; {
		names, err := a.Store.Names(ctx, after, batch)
		if err != nil {
			return nil, err
		}
		if more = len(names) == batch; more {
			after = names[batch-1]
		}
		if names = slices.DeleteFunc(names, q.skipsName); q.state == "" && q.forced == nil && q.edited == nil && q.health == "" {
			page = append(page, names...)
			continue
		}
		err = a.Store.Glance(ctx, names, func(b *store.Breaker) {
			if q.wants(sight(b)) {
				page = append(page, b.Name)
			}
		})
		if err = noteUnread(list, err); err != nil {
			return nil, err
		}
	}
	if len(page) > q.limit {
		page, list.Next = page[:q.limit], page[q.limit-1]
	}
	return page, nil
}
