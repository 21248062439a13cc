package api

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/when"
)

// standings lists those that cover any name in the caller's scope, even if they reach beyond it.
func (a *API) standings(w http.ResponseWriter, r *http.Request) error {
	all, err := querySwitch(r, "all")
	if err = cmp.Or(err, a.Store.Refresh(r.Context())); err != nil {
		return err
	}
	now := a.Store.Now()
	list := protocol.Standings{Now: state.Time(now), Overrides: []protocol.Standing{}}
	for _, o := range a.Store.Standings() {
		if scopeOf(r).Overlap(o.Match) && (all || !o.Over(now)) {
			list.Overrides = append(list.Overrides, a.describeStanding(r, &o, now))
		}
	}
	slices.SortStableFunc(list.Overrides, func(x, y protocol.Standing) int { return x.StartsAt.Compare(y.StartsAt) })
	return reply(w, list)
}

func (a *API) describeStanding(r *http.Request, o *state.Standing, now int64) protocol.Standing {
	described := protocol.DescribeStanding(o, now)
	for _, winner := range a.Store.Standings().Beating(o, now) {
		if scopeOf(r).Overlap(winner.Match) {
			described.BeatenBy = append(described.BeatenBy, winner.ID)
		}
	}
	return described
}

func (a *API) addStanding(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[protocol.StandingRequest](r, required)
	if err = cmp.Or(err, refuseIfMatch(r)); err != nil {
		return err
	}
	match, err := state.ParsePattern(strings.TrimSpace(request.Match))
	if err != nil {
		return badInput(fmt.Errorf("match: %w", err))
	}
	to, length, err := readOverride(request.OverrideRequest)
	if err = cmp.Or(checkScope(r, match), err, badInput(request.Check()), a.Store.Refresh(r.Context())); err != nil {
		return err
	}
	now := a.Store.Now()
	start, err := when.Parse(cmp.Or(request.StartsAt, "now"), time.UnixMilli(now), nil)
	if err != nil {
		return badInput(fmt.Errorf("starts_at: %w", err))
	}
	o := state.Standing{ID: store.NewStandingID(), Match: match, State: to, SetAt: now, From: start.UnixMilli(), Note: noteOf(r, request.Attribution, lengthWords(length))}
	if length > 0 {
		o.Until = max(o.From, now) + length
	}
	err = a.Store.AddStanding(r.Context(), o)
	if err == nil || errors.Is(err, store.ErrNotSaved) {
		a.announce(&o)
	}
	if err != nil {
		return maybeMade(err)
	}
	described := a.describeStanding(r, &o, a.Store.Now())
	// The start is echoed in the zone that it was given in.
	described.StartsAt = described.StartsAt.In(start.Location())
	return reply(w, described)
}

func (a *API) endStanding(w http.ResponseWriter, r *http.Request) error {
	by, err := decode[protocol.Attribution](r, optional)
	if err = cmp.Or(err, refuseIfMatch(r), badInput(by.Check()), a.Store.Refresh(r.Context())); err != nil {
		return err
	}
	id := chi.URLParam(r, "id")
	held := a.Store.Standings().Find(id)
	missing := problem(http.StatusNotFound, fmt.Sprintf("no standing override has the id %.40q in namespace %s", id, a.Store.Namespace()))
	if held == nil || !scopeOf(r).Overlap(held.Match) {
		return missing
	} else if err := checkScope(r, held.Match); err != nil {
		return err
	}
	o, ended, err := a.Store.EndStanding(r.Context(), id, noteOf(r, by, ""))
	if ended && (err == nil || errors.Is(err, store.ErrNotSaved)) {
		a.announce(&o)
	}
	if errors.Is(err, store.ErrNoStanding) {
		return missing
	} else if err != nil {
		return maybeMade(err)
	}
	described := protocol.DescribeStanding(&o, a.Store.Now())
	described.Unchanged = !ended
	return reply(w, described)
}

// announce logs and notifies once for a standing override, however many breakers it covers.
func (a *API) announce(o *state.Standing) {
	e, message := protocol.StandingEvent(o), "a standing override was set"
	if o.EndedAt > 0 {
		message = "a standing override was ended"
	}
	log := a.Log
	if e.ImportedBy != "" {
		log = log.With("imported_by", e.ImportedBy)
	}
	log.Warn(message, slog.String("id", o.ID), slog.String("match", string(o.Match)), slog.String("forced", string(o.State)),
		slog.String("when", protocol.Schedule(o)), slog.String("actor", e.Actor), slog.String("token_name", e.Token), slog.String("reason", e.Reason))
	a.Notifier.TellOfOverride(string(o.Match), e)
}
