// Package api serves the REST routes and the event stream that api/openapi.yaml describes.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/go-chi/chi/v5"

	spec "github.com/breakerd/breakerd/api"
	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/notify"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/watch"
	"github.com/breakerd/breakerd/internal/wire"
)

// The default limits.
const (
	DefaultMaxBody    = 1 << 20
	DefaultMaxStreams = 10_000
)

// API is the service's HTTP face.
type API struct {
	Store     *store.Store
	Mirror    *watch.Mirror
	Reports   *ingest.Queue
	Notifier  *notify.Notifier
	Incidents *incident.Recorder
	Dashboard http.Handler
	// Metrics returns the page for a token's scope.
	Metrics func(scope state.Patterns) http.Handler
	Log     *slog.Logger
	// Config returns the config in force; Reload reads the file again.
	Config  func() *config.Config
	Reload  func(context.Context) error
	Version string
	// AllowedHosts are names, besides localhost, that requests may use when there are no tokens.
	AllowedHosts []string
	MaxBody      int64
	MaxStreams   int64
	Limits       *limit.Recorder
	// Closing ends the streams, which would otherwise hold up a shutdown.
	Closing context.Context

	streams   atomic.Int64
	turns     turns
	sightings sightings
}

// handler answers a request, or returns an error for a problem document.
type handler func(w http.ResponseWriter, r *http.Request) error

// anyone is the role of routes that need no token.
const anyone config.Role = ""

// Router returns the routes. Call it once.
func (a *API) Router() chi.Router {
	a.turns = newTurns(a.MaxBody)
	router := chi.NewRouter()
	route := func(method, pattern string, role config.Role, h handler, parameters ...string) {
		router.Method(method, pattern, a.guard(role, h, parameters))
	}
	const breaker = "/v1/breakers/{name}"
	route("GET", "/v1/status", config.Viewer, a.status)
	route("GET", "/v1/watch", config.Viewer, a.watch, "match")
	route("GET", "/v1/breakers", config.Viewer, a.inTurn(a.list), "match", "q", "state", "forced", "edited", "health", "order", "limit", "after", "offset")
	route("GET", breaker, config.Viewer, a.get)
	route("GET", breaker+"/events", config.Viewer, a.events)
	route("GET", "/v1/incidents", config.Viewer, a.inTurn(a.incidents), "match", "q", "ongoing", "limit", "after")
	route("GET", "/v1/incidents/{id}", config.Viewer, a.inTurn(a.incident))
	route("POST", "/v1/reports", config.Client, a.report)
	route("POST", breaker+"/permits", config.Client, a.permit)
	route("POST", breaker+"/outcomes", config.Client, a.outcome)
	route("DELETE", breaker, config.Operator, a.attributed(a.Store.Delete))
	route("PUT", breaker+"/override", config.Operator, a.force, "create")
	route("DELETE", breaker+"/override", config.Operator, a.attributed(a.Store.Release), "create")
	route("POST", breaker+"/reset", config.Operator, a.attributed(a.Store.Reset), "create")
	for _, method := range []string{"PUT", "PATCH", "DELETE"} {
		route(method, breaker+"/policy", config.Operator, a.edit, "create", "actor", "reason")
	}
	route("GET", "/v1/overrides", config.Viewer, a.standings, "all")
	route("POST", "/v1/overrides", config.Operator, a.addStanding)
	route("DELETE", "/v1/overrides/{id}", config.Operator, a.endStanding)
	route("GET", "/v1/export", config.Viewer, a.inTurn(a.export))
	route("POST", "/v1/import", config.Operator, a.importBackup, "dry_run", "on_conflict", "actor")
	route("GET", "/v1/file-policies", config.Viewer, a.filePolicies)
	route("DELETE", "/v1/file-policies", config.Operator, unscoped(a.removeFilePolicies))
	route("POST", "/v1/notify/{receiver}/test", config.Operator, unscoped(a.testReceiver))
	route("POST", "/-/reload", config.Operator, unscoped(a.reload))
	route("GET", "/metrics", config.Viewer, a.metrics)
	for _, method := range []string{"GET", "HEAD"} {
		route(method, "/-/healthy", anyone, healthy)
		route(method, "/-/ready", anyone, a.ready)
	}
	route("GET", "/openapi.yaml", anyone, openAPI)
	route("GET", "/", anyone, serve(a.Dashboard))
	route("GET", "/assets/{file}", anyone, serve(a.Dashboard))

	router.NotFound(a.guard(anyone, noRoute, nil))
	router.MethodNotAllowed(a.guard(anyone, func(w http.ResponseWriter, r *http.Request) error {
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			if router.Match(chi.NewRouteContext(), method, r.URL.EscapedPath()) {
				w.Header().Add("Allow", method)
			}
		}
		return problem(http.StatusMethodNotAllowed, "this route takes "+strings.Join(w.Header().Values("Allow"), ", "))
	}, nil))
	return router
}

func serve(h http.Handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		h.ServeHTTP(w, r)
		return nil
	}
}

func (a *API) metrics(w http.ResponseWriter, r *http.Request) error {
	return serve(a.Metrics(scopeOf(r)))(w, r)
}

func noRoute(http.ResponseWriter, *http.Request) error {
	return problem(http.StatusNotFound, "no such route; /openapi.yaml lists them. A path does not end in a slash, and a breaker name holds only letters, digits and . _ : -")
}

func openAPI(w http.ResponseWriter, _ *http.Request) error {
	return send(w, "application/yaml", spec.OpenAPI)
}

func healthy(w http.ResponseWriter, _ *http.Request) error { return send(w, plainText, []byte("ok\n")) }

// ready passes on a store that takes no writes, or a balancer would keep new clients from learning of overrides.
func (a *API) ready(w http.ResponseWriter, r *http.Request) error {
	if a.Mirror.Access() == watch.NoAccess {
		return watch.ErrUnhealthy
	}
	if _, err := a.Store.Names(r.Context(), "", 1); err != nil {
		return err
	}
	return healthy(w, r)
}

func (a *API) reload(w http.ResponseWriter, r *http.Request) error {
	if err := a.Reload(r.Context()); err != nil {
		return badInput(err)
	}
	return healthy(w, r)
}

func (a *API) status(w http.ResponseWriter, r *http.Request) error {
	token, access := tokenOf(r), a.Mirror.Access()
	status := protocol.Status{
		Version: a.Version, Namespace: a.Store.Namespace(), Store: a.Store.String(),
		StoreUp: access != watch.NoAccess, StoreReadOnly: access == watch.ReadOnly, Role: string(token.Role), Token: token.Name,
		Match: token.Match, Protocol: wire.Protocol, Format: store.Format,
	}
	if len(token.Match) == 0 {
		status.Receivers, status.PolicyWarning = a.Notifier.Receivers(), policyWarning(a.Store.Publication())
	}
	if at := a.Store.WipedAt(); at > 0 {
		status.StoreWipedAt = new(state.Time(at))
	}
	return reply(w, status)
}
