package client_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

func clientWith(t *testing.T, config client.Config) *client.Client {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	c, err := client.New(config)
	Must(t, err)
	t.Cleanup(func() { Must(t, c.Close()) })
	return c
}

// streamTap copies what the service's stream says.
type streamTap struct {
	http.Transport
	Output
}

func (s *streamTap) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := s.Transport.RoundTrip(r)
	if err == nil && r.URL.Path == "/v1/watch" {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, s), response.Body}
	}
	return response, err
}

func TestMatchNarrowsTheStreamAndRefusesOtherNames(t *testing.T) {
	s, tap := embedded(t), &streamTap{}
	t.Cleanup(tap.CloseIdleConnections)
	s.Trip("email", "1h")
	s.Trip("stripe:refunds", "1h")
	c := clientWith(t, client.Config{Servers: []string{s.URL}, Match: []string{"stripe:*", "db"}, HTTPClient: &http.Client{Transport: tap}})
	s.Trip("db", "1h")
	for _, name := range []string{"stripe:refunds", "db"} {
		b, err := c.Breaker(name)
		Must(t, err)
		Eventually(t, name+" is open", func() bool { return b.State() == client.Open })
	}
	Contains(t, tap.String(), "stripe:refunds")
	Equal(t, "the stream names another breaker", strings.Contains(tap.String(), "email"), false)

	_, err := c.Breaker("email")
	ErrorContains(t, err, "email", "Config.Match")
	_, err = get(&http.Client{Transport: client.HostTransport(c, cannedTransport{})}, "http://api.example")
	ErrorContains(t, err, "http:api.example", "Config.Match")
	_, err = client.New(client.Config{Servers: []string{s.URL}, Match: []string{"a b"}})
	ErrorContains(t, err, "Config.Match")
}

// badHandler misbehaves as soon as it is asked whether it wants a line.
type badHandler struct {
	slog.Handler
	enabled func()
}

func (h badHandler) Enabled(context.Context, slog.Level) bool {
	h.enabled()
	return true
}

func TestALoggerThatBlocksOrPanicsHasNoEffectOnCalls(t *testing.T) {
	for _, misbehave := range []func(){func() { <-t.Context().Done() }, func() { panic("in the handler") }} {
		var asked atomic.Bool
		logger := slog.New(badHandler{slog.DiscardHandler, func() { asked.Store(true); misbehave() }})
		c := clientWith(t, client.Config{Servers: []string{FreeAddr(t)}, Logger: logger})
		b, _ := c.Breaker("dep", client.WithPolicy(client.Policy{FailureCount: 1}))
		Must(t, b.InjectFaults(client.Faults{}))
		Eventually(t, "the handler is asked", asked.Load)
		for range 3 {
			Must(t, b.DoWithFallback(t.Context(), fail, func(context.Context, error) error { return nil }))
		}
		Equal(t, "state", b.State(), client.Open)
		Must(t, c.Close())
	}
}

// holedConn drops what it reads and writes while its hole is open.
type holedConn struct {
	net.Conn
	hole *atomic.Bool
}

func (c holedConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.hole.Load() {
			return n, err
		}
	}
}

func (c holedConn) Write(p []byte) (int, error) {
	if c.hole.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestAClientOnHTTP2LeavesABlackHoledConnection(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	target, _ := url.Parse(s.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = s.HTTP.Transport, slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
	var version atomic.Int64
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version.Store(int64(r.ProtoMajor))
		proxy.ServeHTTP(w, r)
	}))
	front.EnableHTTP2 = true
	front.StartTLS()
	t.Cleanup(front.Close)
	var hole atomic.Pointer[atomic.Bool]
	hole.Store(new(atomic.Bool))
	front.Client().Transport.(*http.Transport).DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return holedConn{conn, hole.Load()}, err
	}
	c := clientWith(t, client.Config{Servers: []string{front.URL}, HTTPClient: front.Client()})
	Eventually(t, "the client is connected", func() bool { return c.Status().Connected })
	Equal(t, "HTTP version", version.Load(), 2)
	b, _ := c.Breaker("dep")
	s.AwaitMembers("dep", 1)

	hole.Swap(new(atomic.Bool)).Store(true)
	s.Force("dep", "open", "1h")
	Eventually(t, "the override arrives", func() bool { return Reason(b.Do(t.Context(), succeed)) == client.ReasonForcedOpen })
}

func TestARedirectIsFollowedOnlyIfItKeepsTheMethod(t *testing.T) {
	s := embedded(t)
	behind := func(status int) *client.Client {
		old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, s.URL+r.URL.Path+map[int]string{301: "?key=secret"}[status], status)
		}))
		t.Cleanup(old.Close)
		return clientWith(t, client.Config{Servers: []string{old.URL}})
	}
	c := behind(301)
	Eventually(t, "there is an error", func() bool { return c.Status().Err != nil })
	ErrorContains(t, c.Status().Err, "301, a redirect to "+s.URL+"/v1/watch;")
	Equal(t, "connected", c.Status().Connected, false)

	b, _ := behind(308).Breaker("dep", client.WithPolicy(client.Policy{FailureCount: 1}))
	_ = b.Do(t.Context(), fail)
	s.AwaitState("dep", state.Open)
}

func TestClassifiersAreComparedByWhereTheyAreWrittenAndTheFirstStays(t *testing.T) {
	always := func(outcome client.Outcome) client.Option {
		return client.WithClassifier(func(error) client.Outcome { return outcome })
	}
	c := clienttest.NewClient(t)
	_, first := c.Breaker("dep", always(client.Ignored))
	b, second := c.Breaker("dep", always(client.Success))
	Must(t, errors.Join(first, second))
	_ = b.Do(t.Context(), fail)
	Equal(t, "ignored", c.Stats()[0].Ignored, 1)
	_, err := c.Breaker("dep", client.WithClassifier(func(error) client.Outcome { return client.Ignored }))
	ErrorContains(t, err, "another classifier")
}
