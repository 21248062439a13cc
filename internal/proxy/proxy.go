// Package proxy is `breakerd proxy`: the Go client around [httputil.ReverseProxy], for programs in any language.
// Each upstream is the breaker of its name, and a request goes to the first that admits it.
package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client"
)

// The proxy's own headers. It reads and removes the first two, and puts the third on each reply that it passes on.
const (
	priorityHeader = "Breakerd-Priority"
	costHeader     = "Breakerd-Cost"
	upstreamHeader = "Breakerd-Upstream"
)

// Proxy passes requests to its upstreams.
type Proxy struct {
	routes  []route
	buffers bufferPool
}

// route is an upstream behind its breaker.
type route struct {
	*Upstream
	guarded http.RoundTripper
}

// New returns a proxy that prefers the upstreams in the order given.
func New(c *client.Client, upstreams []*Upstream) (*Proxy, error) {
	p := &Proxy{}
	for _, u := range upstreams {
		b, err := c.Breaker(u.Name, client.WithPolicy(asCode(u.policy)))
		if err != nil {
			return nil, err
		}
		p.routes = append(p.routes, route{u, client.Transport(b, newSender())})
	}
	return p, nil
}

// quiet drops ReverseProxy's line for each reply that breaks off. The breaker counts those.
var quiet = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		writeProblem(w, http.StatusMethodNotAllowed, "this is no forward proxy; make it the base URL of your requests")
		return
	}
	ctx, err := withTerms(r.Context(), r.Header)
	if err != nil {
		writeProblem(w, http.StatusBadRequest, err.Error())
		return
	}
	x := &exchange{routes: p.routes, caller: ctx, replyHeader: w.Header()}
	if r.ContentLength != 0 {
		var cancel context.CancelCauseFunc
		x.caller, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		x.body = &requestBody{length: r.ContentLength, abort: cancel}
	}
	reverse := httputil.ReverseProxy{
		Rewrite: rewrite, Transport: x, ModifyResponse: x.passOn, ErrorHandler: x.explain, BufferPool: &p.buffers, ErrorLog: quiet,
	}
	reverse.ServeHTTP(w, r.WithContext(x.caller))
}

// withTerms moves a request's priority and cost into its context.
func withTerms(ctx context.Context, header http.Header) (context.Context, error) {
	if text := header.Get(priorityHeader); text != "" {
		priority, err := state.ParsePriority(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", priorityHeader, err)
		}
		ctx = client.ContextWithPriority(ctx, client.Priority(priority))
	}
	if text := header.Get(costHeader); text != "" {
		cost, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			err = fmt.Errorf("cost is %.40q; write a whole number, such as 1200", text)
		} else {
			err = state.CheckCost(cost, 0)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", costHeader, err)
		}
		ctx = client.ContextWithCost(ctx, int(cost))
	}
	return ctx, nil
}

func rewrite(r *httputil.ProxyRequest) {
	// ReverseProxy drops these, and the parts of a query that Go cannot parse. A sidecar speaks for its caller, and changes neither.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	for _, name := range [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
	delete(r.Out.Header, priorityHeader)
	delete(r.Out.Header, costHeader)
	// Java's HttpClient offers h2c on every request. If an upstream accepted, all later ones would pass the breaker unseen.
	if strings.EqualFold(r.Out.Header.Get("Upgrade"), "h2c") {
		delete(r.Out.Header, "Upgrade")
		delete(r.Out.Header, "Connection")
	}
}

const bufferSize = 32 << 10

// bufferPool spares ReverseProxy a new buffer for each reply.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
