package api

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"

	"github.com/go-chi/chi/v5"

	"github.com/breakerd/breakerd/internal/notify"
)

func (a *API) testReceiver(w http.ResponseWriter, r *http.Request) error {
	name := chi.URLParam(r, "receiver")
	if decoded, err := url.PathUnescape(name); err == nil && r.URL.RawPath != "" {
		name = decoded
	}
	receiver, err := a.Notifier.Test(r.Context(), name, cmp.Or(tokenOf(r).Name, "an operator"))
	if errors.Is(err, notify.ErrUnknown) {
		return problem(http.StatusNotFound, err.Error())
	} else if err != nil {
		// Not 502, which a proxy would take for a bad replica, and answer by sending the sample through another.
		return problem(http.StatusFailedDependency, err.Error())
	}
	return reply(w, receiver)
}
