// Package testfleet starts stores, replicas and clients for tests, and talks to them.
package testfleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// Service is a replica as a test reaches it.
type Service struct {
	wire.Endpoint
	T testing.TB
}

// At returns the service at a URL.
func At(t testing.TB, url string) Service {
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	t.Cleanup(transport.CloseIdleConnections)
	return Service{T: t, Endpoint: wire.Endpoint{URL: url, HTTP: &http.Client{Transport: transport}}}
}

// Replica is a service in the test's own process.
type Replica struct {
	Service
	Server *server.Server
	Log    *testenv.Output
	// Stop can be called more than once.
	Stop func()
}

// Start starts a replica. Unless the options say otherwise it has a free port and an embedded store.
func Start(t testing.TB, opts server.Options) *Replica {
	t.Helper()
	r := &Replica{Log: &testenv.Output{}}
	opts.Listen, opts.DataDir = cmp.Or(opts.Listen, "127.0.0.1:0"), cmp.Or(opts.DataDir, t.TempDir())
	opts.Log = slog.New(slog.NewTextHandler(r.Log, nil))
	var err error
	r.Server, err = server.Start(context.Background(), opts)
	testenv.Must(t, err)
	r.Stop = sync.OnceFunc(func() { testenv.Must(t, r.Server.Close()) })
	t.Cleanup(r.Stop)
	r.Service = At(t, r.Server.URL())
	return r
}

// OnRedis starts a replica on a Redis.
func OnRedis(t testing.TB, url string) *Replica {
	t.Helper()
	return Start(t, server.Options{Redis: store.Address{URL: url}})
}

// Try makes a request, and returns the reply's status and text. The status is 0 if none came.
func (s Service) Try(method, path, body string) (int, string) {
	response, err := s.Send(context.Background(), method, path, []byte(body))
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Status, problem.Detail
	} else if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// Do makes a request that must succeed.
func Do[Reply any](s Service, method, path, body string) Reply {
	s.T.Helper()
	reply, err := wire.Call[Reply](context.Background(), s.Endpoint, method, path, []byte(body))
	testenv.Must(s.T, err)
	return reply
}

// Change makes a request on a breaker that must succeed.
func (s Service) Change(method, nameAndRoute, body string) protocol.Breaker {
	s.T.Helper()
	return Do[protocol.Breaker](s, method, "/v1/breakers/"+nameAndRoute, body)
}

// Force sets an override, creating the breaker if needed.
func (s Service) Force(name, to, duration string) {
	s.T.Helper()
	s.Change("PUT", name+"/override?create=true", `{"state":"`+to+`","reason":"test","duration":"`+duration+`"}`)
}

// Stand sets a standing override, from the fields of its request other than the reason.
func (s Service) Stand(fields string) protocol.Standing {
	s.T.Helper()
	return Do[protocol.Standing](s, "POST", "/v1/overrides", `{"reason":"test",`+fields+"}")
}

// Trip opens a breaker with one failure.
func (s Service) Trip(name, cooldown string) {
	s.T.Helper()
	s.Change("PATCH", name+"/policy?create=true", `{"failure_count":1,"quorum_percent":0,"ramp":0,"cooldown":"`+cooldown+`"}`)
	s.Change("POST", name+"/outcomes", `{"outcome":"failure"}`)
}

// Peek returns a breaker, or the zero value if it cannot be read.
func (s Service) Peek(name string) protocol.Breaker {
	b, _ := wire.Call[protocol.Breaker](context.Background(), s.Endpoint, "GET", "/v1/breakers/"+name, nil)
	return b
}

// Await waits until a breaker meets a condition, and returns it.
func (s Service) Await(name, what string, condition func(protocol.Breaker) bool) (b protocol.Breaker) {
	s.T.Helper()
	testenv.Eventually(s.T, name+" "+what, func() bool {
		b = s.Peek(name)
		return b.Name != "" && condition(b)
	})
	return b
}

// AwaitState waits until a breaker is in a state.
func (s Service) AwaitState(name string, want state.State) protocol.Breaker {
	s.T.Helper()
	return s.Await(name, "is "+string(want), func(b protocol.Breaker) bool { return b.State == want })
}

// AwaitMembers waits until a breaker has n members.
func (s Service) AwaitMembers(name string, n int) {
	s.T.Helper()
	s.Await(name, "has its members", func(b protocol.Breaker) bool { return b.Members.Count >= int64(n) })
}

// AwaitReady waits until the replica is following its store.
func (s Service) AwaitReady() {
	s.T.Helper()
	testenv.Eventually(s.T, "the replica is ready", func() bool {
		status, _ := s.Try("GET", "/-/ready", "")
		return status == http.StatusOK
	})
}

// Causes returns the causes in a breaker's history, oldest first, with spaces between.
func (s Service) Causes(name string) string {
	s.T.Helper()
	var causes []string
	for _, event := range slices.Backward(Do[protocol.Events](s, "GET", "/v1/breakers/"+name+"/events", "").Events) {
		causes = append(causes, string(event.Cause))
	}
	return strings.Join(causes, " ")
}

// Metric returns the value of a series, written as the page writes it, or -1 if it is absent.
func (s Service) Metric(series string) float64 {
	_, page := s.Try("GET", "/metrics", "")
	for line := range strings.Lines(page) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return -1
}

// Instance is a client with one breaker, "dep".
type Instance struct {
	*client.Breaker
	Client *client.Client
	Log    *testenv.Output
	t      testing.TB
}

// NewInstance starts a client, without waiting for it to connect.
func NewInstance(t testing.TB, name string, policy client.Policy, servers ...string) *Instance {
	t.Helper()
	i := &Instance{t: t, Log: &testenv.Output{}}
	var err error
	i.Client, err = client.New(client.Config{Servers: servers, Instance: name, Logger: slog.New(slog.NewTextHandler(i.Log, nil))})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, i.Client.Close()) })
	i.Breaker, err = i.Client.Breaker("dep", client.WithPolicy(policy))
	testenv.Must(t, err)
	return i
}

// Join starts n clients, named i0, i1 and so on, spread over the services, and waits until all are members.
func Join(n int, policy client.Policy, services ...Service) []*Instance {
	t := services[0].T
	t.Helper()
	var fleet []*Instance
	for i := range n {
		var urls []string
		for j := range services {
			urls = append(urls, services[(i+j)%len(services)].URL)
		}
		fleet = append(fleet, NewInstance(t, "i"+strconv.Itoa(i), policy, urls...))
	}
	for _, instance := range fleet {
		instance.AwaitConnected(true)
	}
	services[0].AwaitMembers("dep", n)
	return fleet
}

// ErrDown is what a failing dependency returns.
var ErrDown = errors.New("the dependency is down")

// Return makes one call that returns err, unless it is refused.
func (i *Instance) Return(err error) error {
	return i.Do(context.Background(), func(context.Context) error { return err })
}

// AwaitState waits until the client acts on a state.
func (i *Instance) AwaitState(want client.State) {
	i.t.Helper()
	testenv.Eventually(i.t, "the client is "+string(want), func() bool { return i.State() == want })
}

// AwaitConnected waits until the client is connected, or is not.
func (i *Instance) AwaitConnected(want bool) {
	i.t.Helper()
	testenv.Eventually(i.t, "the client's Connected is "+strconv.FormatBool(want), func() bool { return i.Client.Status().Connected == want })
}

// Reason returns why err is a refusal, or "" if it is none.
func Reason(err error) client.Reason {
	if refusal, ok := errors.AsType[*client.RefusedError](err); ok {
		return refusal.Reason
	}
	return ""
}
