package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/breakerd/breakerd/internal/incident"
)

const (
	defaultIncidentPage = 100
	maxIncidentPage     = 1000
)

func (a *API) incidents(w http.ResponseWriter, r *http.Request) error {
	names, err := parseNameFilter(r)
	if err != nil {
		return err
	}
	q := incident.Query{Wants: func(breaker, _ string) bool { return !names.skipsName(breaker) }, After: r.URL.Query().Get("after")}
	if q.After != "" && !incident.IsID(q.After) {
		return badInput(errors.New("after takes the previous page's next"))
	}
	if q.Limit, err = queryLimit(r, defaultIncidentPage, maxIncidentPage); err != nil {
		return err
	}
	if q.Ongoing, err = queryFilter(r, "ongoing"); err != nil {
		return err
	}
	page, err := incident.List(r.Context(), a.Store, q)
	if err != nil {
		return err
	}
	return reply(w, page)
}

func (a *API) incident(w http.ResponseWriter, r *http.Request) error {
	id := chi.URLParam(r, "id")
	found, err := incident.Get(r.Context(), a.Store, id)
	if errors.Is(err, incident.ErrNotFound) || err == nil && !scopeOf(r).Match(found.Breaker) {
		return problem(http.StatusNotFound, fmt.Sprintf("no incident has the id %.40q in namespace %s; they are kept for 30 days", id, a.Store.Namespace()))
	} else if err != nil {
		return err
	}
	return reply(w, found)
}
