package dashboard_test

import (
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

func forwardTo(s Service) http.Handler {
	target, err := url.Parse(s.URL)
	Must(s.T, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(s.T.Output(), "", 0)
	return forward
}

// proxy stands between the browser and a replica, and lets a test step in.
type proxy struct {
	URL       string
	forward   http.Handler
	ended     <-chan struct{}
	intercept atomic.Pointer[interceptor]
}

// An interceptor reports whether it has answered the request.
type interceptor func(http.ResponseWriter, *http.Request) bool

func serve(t testing.TB, handler http.Handler) string {
	front := httptest.NewServer(handler)
	t.Cleanup(front.Close)
	return front.URL
}

func proxyTo(s *Replica) *proxy {
	p := &proxy{forward: forwardTo(s.Service), ended: s.T.Context().Done()}
	p.pass()
	p.URL = serve(s.T, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !(*p.intercept.Load())(w, r) {
			p.forward.ServeHTTP(w, r)
		}
	}))
	return p
}

func (p *proxy) use(step interceptor) { p.intercept.Store(&step) }

func (p *proxy) pass() { p.use(func(http.ResponseWriter, *http.Request) bool { return false }) }

// answer replies to every request of the API with a page of the proxy's own.
func (p *proxy) answer(status int) {
	p.use(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasPrefix(r.URL.Path, "/v1/") {
			return false
		}
		w.Header().Set("Location", "/login")
		http.Error(w, "<html>the proxy's page</html>", status)
		return true
	})
}

// refuse answers one route as breakerd does when it refuses.
func (p *proxy) refuse(route string, status int, detail string) {
	p.use(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method+" "+r.URL.Path != route {
			return false
		}
		w.Header().Set("Content-Type", "application/problem+json")
		w.WriteHeader(status)
		_, _ = w.Write(wire.JSON(wire.Problem{Status: status, Detail: detail}))
		return true
	})
}

// hold keeps the chosen requests waiting, until release lets them go on.
func (p *proxy) hold(chosen func(*http.Request) bool) (release func()) {
	released := make(chan struct{})
	p.use(func(_ http.ResponseWriter, r *http.Request) bool {
		if chosen(r) {
			select {
			case <-released:
			case <-p.ended:
			case <-r.Context().Done():
			}
		}
		return false
	})
	return func() { close(released) }
}

func TestWorksUnderAPathPrefix(t *testing.T) {
	s := start(t)
	s.Trip("stripe", "50s")
	b := open(t, serve(t, http.StripPrefix("/ops/breakerd", forwardTo(s.Service)))+"/ops/breakerd/")
	b.click("li.row a")
	b.click("[value=reset]")
	b.press("fixed\r")
	b.sees("#overview .state", "Closed")
	Equal(t, "requests outside the prefix", b.value(
		"performance.getEntriesByType('resource').map((r) => r.name).filter((url) => !url.startsWith(location.origin + '/ops/breakerd/'))"), "")

	s.Stop()
	b.sees("#banner", "Disconnected")
}

func TestTwoReplicasBehindOneProxy(t *testing.T) {
	t.Parallel()
	options := server.Options{Redis: store.Address{URL: StartRedis(t).URL()}}
	first, second := Start(t, options), Start(t, options)
	first.AwaitReady()
	second.AwaitReady()
	first.Trip("stripe", "50s")
	replicas := []http.Handler{forwardTo(first.Service), forwardTo(second.Service)}
	// Each path takes its own turns, so that every request meets both replicas.
	var lock sync.Mutex
	turns := map[string]int{}
	b := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lock.Lock()
		turns[r.URL.Path]++
		turn := turns[r.URL.Path]
		lock.Unlock()
		replicas[turn%2].ServeHTTP(w, r)
	}))+"/#breaker=stripe")
	b.click("[value=force-closed]")
	b.press("false alarm\r")
	b.sees("#overview", "Forced closed")

	b.script(`window.seen = new Set();
		new MutationObserver(() => seen.add(document.body.dataset.connection)).observe(document.body, {attributes: true})`)
	first.Stop()
	for _, to := range []string{"open", "closed"} {
		second.Force("stripe", to, "1h")
		b.sees("#overview", "Forced "+to)
	}
	Equal(t, "what the page said of its connection", b.value("[...seen]"), "live")
}

func TestAProxysOwnSignIn(t *testing.T) {
	s := startWithTokens(t)
	s.Trip("stripe", "50s")
	p := proxyTo(s)
	b := open(t, p.URL)
	b.signIn(operatorToken)
	b.lists("stripe")

	p.answer(http.StatusUnauthorized)
	b.sees("#banner", "A proxy in front of breakerd answered with 401", "Reload", "last known state")
	b.lists("stripe")
	p.answer(http.StatusFound)
	b.sees("#banner", "answered with a redirect")
	// The token was not at fault, so it is not asked for again.
	p.pass()
	b.sees(".connection", "Live")
}
