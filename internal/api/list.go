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
)

type listQuery struct {
	match  state.Patterns
	text   string
	state  state.State
	forced *bool
	worst  bool
	limit  int
	after  string
}

func parseListQuery(r *http.Request) (q listQuery, err error) {
	values := r.URL.Query()
	q = listQuery{text: strings.ToLower(values.Get("q")), after: values.Get("after")}
	if q.match, err = queryPatterns(r); err != nil {
		return q, err
	}
	if values.Has("state") {
		if q.state, err = keyword("state", values.Get("state"), state.Closed, state.Open, state.HalfOpen); err != nil {
			return q, err
		}
	}
	if values.Has("forced") {
		q.forced = new(false)
		if *q.forced, err = querySwitch(r, "forced"); err != nil {
			return q, err
		}
	}
	if q.limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(defaultPage))); err != nil || q.limit < 1 || q.limit > maxPage {
		return q, badInput(fmt.Errorf("limit takes 1 to %d", maxPage))
	}
	order, err := keyword("order", cmp.Or(values.Get("order"), "name"), "name", "worst")
	if q.worst = order == "worst"; q.worst && q.after != "" {
		return q, badInput(errors.New("after pages by name, so it cannot go with order=worst"))
	}
	return q, err
}

func (q *listQuery) skipsName(name string) bool {
	return !q.match.Match(name) || q.text != "" && !strings.Contains(strings.ToLower(name), q.text)
}

func (q *listQuery) wants(b *store.Breaker) bool {
	return (q.state == "" || q.state == b.State) && (q.forced == nil || *q.forced == b.Forced)
}

func (a *API) list(w http.ResponseWriter, r *http.Request) error {
	q, err := parseListQuery(r)
	if err != nil {
		return err
	}
	list := protocol.List{Breakers: []protocol.Breaker{}}
	var names []string
	if q.worst {
		names, list.Totals, err = a.worstNames(r.Context(), &q)
	} else {
		names, list.Next, err = a.pageOfNames(r.Context(), &q)
	}
	if err != nil {
		return err
	}
	breakers, err := a.Store.Summaries(r.Context(), names)
	if err != nil {
		return err
	}
	for _, b := range breakers {
		if q.wants(b) {
			list.Breakers = append(list.Breakers, a.describe(b))
		}
	}
	return reply(w, list)
}

func (a *API) pageOfNames(ctx context.Context, q *listQuery) (page []string, next string, err error) {
	batch := max(q.limit+1, defaultPage)
	for after, more := q.after, true; more && len(page) <= q.limit; {
		names, err := a.Store.Names(ctx, after, batch)
		if err != nil {
			return nil, "", err
		}
		if more = len(names) == batch; more {
			after = names[batch-1]
		}
		if names = slices.DeleteFunc(names, q.skipsName); q.state == "" && q.forced == nil {
			page = append(page, names...)
			continue
		}
		err = a.Store.Glance(ctx, names, func(b *store.Breaker) {
			if q.wants(b) {
				page = append(page, b.Name)
			}
		})
		if err != nil {
			return nil, "", err
		}
	}
	if len(page) > q.limit {
		return page[:q.limit], page[q.limit-1], nil
	}
	return page, "", nil
}

func (a *API) worstNames(ctx context.Context, q *listQuery) ([]string, *protocol.Totals, error) {
	names, err := a.Store.AllNames(ctx)
	if err != nil {
		return nil, nil, err
	}
	type ranked struct {
		name  string
		score float64
	}
	var all []ranked
	var totals protocol.Totals
	counters := [...]*int{&totals.Closed, &totals.HalfOpen, &totals.Open}
	err = a.Store.Glance(ctx, slices.DeleteFunc(names, q.skipsName), func(b *store.Breaker) {
		if !q.wants(b) {
			return
		}
		*counters[b.State.Severity()]++
		if b.Forced {
			totals.Forced++
		}
		all = append(all, ranked{b.Name, protocol.Badness(b.State, b.Forced, b.Sum())})
	})
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(b.score, a.score) })
	names = names[:0]
	for _, entry := range all[:min(q.limit, len(all))] {
		names = append(names, entry.name)
	}
	return names, &totals, err
}
