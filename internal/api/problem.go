package api

import (
	"errors"
	"net/http"
	"strings"

	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/watch"
	"github.com/breakerd/breakerd/internal/wire"
)

const plainText = "text/plain; charset=utf-8"

func problem(status int, detail string) *wire.Problem {
	return &wire.Problem{Title: http.StatusText(status), Status: status, Detail: detail}
}

// badInput blames the caller for err, unless the store is to blame.
func badInput(err error) error {
	if err == nil || blamesStore(err) {
		return err
	}
	return problem(http.StatusBadRequest, shorten(err.Error()))
}

// shorten cuts the middle out of a message that quotes a long input.
func shorten(message string) string {
	const kept = 900
	if len(message) <= 2*kept {
		return message
	}
	return strings.ToValidUTF8(message[:kept]+" ... "+message[len(message)-kept:], "")
}

func blamesStore(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrReadOnly) || errors.Is(err, store.ErrMisconfigured)
}

func asProblem(err error) *wire.Problem {
	if known, ok := errors.AsType[*wire.Problem](err); ok {
		return known
	}
	switch {
	case errors.Is(err, store.ErrChanged):
		return problem(http.StatusConflict, err.Error())
	case errors.Is(err, store.ErrFileInUse):
		return problem(http.StatusConflict, err.Error()+`; write "policies: {}" in the file, and reload`)
	case errors.Is(err, store.ErrNotSaved):
		return problem(http.StatusInsufficientStorage, err.Error())
	case errors.Is(err, store.ErrFull), errors.Is(err, store.ErrTooManyStanding), errors.Is(err, errTooManyLists):
		return problem(http.StatusTooManyRequests, err.Error())
	case errors.Is(err, watch.ErrUnhealthy), errors.Is(err, watch.ErrBusy), blamesStore(err),
		errors.Is(err, ingest.ErrBusy), errors.Is(err, errTooManyBodies):
		return problem(http.StatusServiceUnavailable, err.Error())
	}
	return problem(http.StatusInternalServerError, err.Error())
}

func writeProblem(w http.ResponseWriter, err error) {
	p := asProblem(err)
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(wire.JSON(p), '\n'))
}

func reply[T any](w http.ResponseWriter, value T) error {
	return send(w, "application/json", append(wire.JSON(value), '\n'))
}

func send(w http.ResponseWriter, contentType string, body []byte) error {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(body) // nobody is left to tell if the caller has gone
	return nil
}
