package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// explain turns a missing breaker into a 404 that says who deleted it, or that the store lost it, or lists similar names.
func (a *API) explain(r *http.Request, name string, err error) error {
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	p := problem(http.StatusNotFound, fmt.Sprintf("no breaker named %q in namespace %s", name, a.Store.Namespace()))
	if remains, err := a.Store.Remains(r.Context(), name); err == nil && remains.Deletion() != nil {
		deletion := protocol.DescribeEvent(*remains.Deletion(), remains.Time)
		p.Deleted = wire.JSON(deletion)
		p.Detail += fmt.Sprintf("; %s ago it was %s", protocol.Roughly(remains.Time(remains.Now).Sub(deletion.At)), deletion.Summary)
		return p
	}
	if at := a.Store.WipedAt(); at > 0 {
		p.Detail += fmt.Sprintf("; the store lost its data %s ago", protocol.Roughly(state.Duration(a.Store.Now()-at)))
	}
	// The 404 stands without suggestions, which take reading every name.
	if !acquire(r.Context(), a.turns.lists, 1, suggestionWait) {
		return p
	}
	defer a.turns.lists.Release(1)
	names, _ := a.Store.AllNames(r.Context())
	if p.NearMatches = state.Nearest(name, slices.DeleteFunc(names, func(n string) bool { return n == name || !scopeOf(r).Match(n) })); len(p.NearMatches) > 0 {
		p.Detail += "; did you mean " + strings.Join(p.NearMatches, " or ") + "?"
	}
	return p
}

func (a *API) fetch(r *http.Request) (*store.Breaker, error) {
	name, err := breakerName(r)
	if err != nil {
		return nil, err
	}
	b, err := a.Store.Get(r.Context(), name)
	return b, a.explain(r, name, err)
}

func (a *API) get(w http.ResponseWriter, r *http.Request) error {
	b, err := a.fetch(r)
	if err != nil {
		return err
	}
	return a.replyWithBreaker(w, b)
}

func (a *API) replyWithBreaker(w http.ResponseWriter, b *store.Breaker) error {
	described := a.describe(b)
	w.Header().Set("ETag", described.ETag)
	return reply(w, described)
}

func (a *API) events(w http.ResponseWriter, r *http.Request) error {
	b, err := a.fetch(r)
	if err != nil {
		return err
	}
	history := protocol.Events{Events: []protocol.Event{}}
	for _, event := range b.History {
		history.Events = append(history.Events, protocol.DescribeEvent(event, b.Time))
	}
	return reply(w, history)
}

type operation func(context.Context, store.Target) (*store.Breaker, error)

// operate runs an operator's change on the breaker in the path, and replies with the breaker.
func (a *API) operate(w http.ResponseWriter, r *http.Request, by protocol.Attribution, detail string, change operation) error {
	name, nameErr := breakerName(r)
	create, createErr := querySwitch(r, "create")
	tags, exists, tagErr := ifMatch(r)
	if err := cmp.Or(nameErr, createErr, badInput(by.Check()), tagErr); err != nil {
		return err
	}
	b, err := change(r.Context(), store.Target{Name: name, Create: create && !exists, Note: noteOf(r, by, detail), Tags: tags})
	if refusal, ok := errors.AsType[*store.Refusal](err); ok {
		return explainRefusal(refusal)
	} else if err != nil {
		return a.explain(r, name, maybeMade(err))
	}
	return a.replyWithBreaker(w, b)
}

func noteOf(r *http.Request, by protocol.Attribution, detail string) state.Note {
	token := tokenOf(r).Name
	return state.Note{Actor: cmp.Or(strings.TrimSpace(by.Actor), token, "anonymous"), Token: token, Reason: by.Reason, Detail: detail}
}

// maybeMade says of a change that the store did not answer what may have become of it.
func maybeMade(err error) error {
	if errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("%w; the change may have been made, or be made within %s, and is safe to repeat", err, store.ScriptLifetime)
	}
	return err
}

// attributed serves a change whose body, if any, says only who and why.
func (a *API) attributed(change operation) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		by, err := decode[protocol.Attribution](r, optional)
		if err != nil {
			return err
		}
		return a.operate(w, r, by, "", change)
	}
}

func (a *API) force(w http.ResponseWriter, r *http.Request) error {
	request, err := decode[protocol.OverrideRequest](r, required)
	if err != nil {
		return err
	}
	to, length, err := readOverride(request)
	if err != nil {
		return err
	}
	return a.operate(w, r, request.Attribution, lengthWords(length), func(ctx context.Context, t store.Target) (*store.Breaker, error) {
		return a.Store.Force(ctx, t, to, length)
	})
}

func readOverride(request protocol.OverrideRequest) (to state.State, length int64, err error) {
	if to, err = keyword("state", request.State, state.Open, state.Closed); err != nil {
		return to, 0, err
	}
	if length, err = overrideLength(cmp.Or(request.Duration, "1h")); err != nil {
		return to, 0, badInput(fmt.Errorf("duration: %w", err))
	}
	if strings.TrimSpace(request.Reason) == "" {
		return to, 0, badInput(errors.New("reason is required, so that whoever finds the override knows why it is there"))
	}
	return to, length, nil
}

func lengthWords(length int64) string {
	if length == 0 {
		return "forever"
	}
	return "for " + state.FormatDuration(length)
}

// overrideLength returns milliseconds, or 0 for ever.
func overrideLength(text string) (int64, error) {
	if strings.EqualFold(strings.TrimSpace(text), "forever") {
		return 0, nil
	}
	length, err := state.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf(`%w, or "forever"`, err)
	} else if length == 0 || length > wire.MaxMillis {
		return 0, errors.New(`give between 1ms and 365d, or "forever"`)
	}
	return length, nil
}

func (a *API) edit(w http.ResponseWriter, r *http.Request) (err error) {
	var patch state.Patch
	if r.Method != http.MethodDelete {
		if patch, err = decode[state.Patch](r, required); err != nil {
			return err
		}
	}
	replace := r.Method != http.MethodPatch
	var words []string
	for field, value := range patch.Set.All() {
		words = append(words, field.String()+"="+field.Format(value))
	}
	for _, field := range patch.Clear {
		words = append(words, field.String()+"=null")
	}
	if replace {
		words = append(words, "(earlier edits cleared)")
	}
	by := protocol.Attribution{Actor: r.URL.Query().Get("actor"), Reason: r.URL.Query().Get("reason")}
	return a.operate(w, r, by, strings.Join(words, " "), func(ctx context.Context, t store.Target) (*store.Breaker, error) {
		return a.Store.Edit(ctx, t, patch, replace)
	})
}
