// Package simulate runs real clients, a real replica and the real scripts on Redis, all on
// testing/synctest's virtual clock, and puts them through incidents. Tests and the fleet experiment use it.
//
// That clock moves only when every goroutine waits on a channel or a timer, so nothing here may wait for long on a socket.
package simulate

import (
	"context"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/api"
	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/watch"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

var quiet = slog.New(slog.DiscardHandler)

// OnVirtualClock runs a test on a virtual clock. No two may run at once, nor beside any other use of go-redis.
func OnVirtualClock(t *testing.T, test func(*testing.T)) {
	// go-redis keeps timers in a global pool, and a timer belongs to one clock. Two collections empty a pool.
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}

// Fleet is one replica, in a namespace of its own, and the instances that have joined it.
type Fleet struct {
	testfleet.Service
	redisURL, namespace string
	// recording says that the replica records incidents, which most tests need not pay for.
	recording bool
	reports   *ingest.Queue
	handler   http.Handler
	front     atomic.Pointer[http.Handler]
	instances []*Instance
	// endStreams and then stopReplica end the replica.
	endStreams, stopReplica func()
}

// Start starts a replica. The caller must call Stop.
func Start(t testing.TB, redisURL string) *Fleet {
	f := &Fleet{Service: testfleet.Service{T: t}, redisURL: redisURL, namespace: store.NewID()}
	f.startReplica()
	return f
}

func (f *Fleet) startReplica() {
	ctx, cancel := context.WithCancel(context.Background())
	recorder := incident.NewRecorder(limit.NewRecorder(quiet))
	st, err := store.Open(store.Address{URL: f.redisURL}, store.Options{
		Namespace: f.namespace, Clock: func() int64 { return time.Now().UnixMilli() }, Dial: dialer(make(chan struct{}, 1)), Observe: recorder.Observe,
	})
	testenv.Must(f.T, err)
	reports := ingest.New(st)
	closing, endStreams := context.WithCancel(ctx)
	replica := &api.API{
		Store: st, Mirror: watch.New(st, quiet, reports.Depart), Reports: reports, Config: func() *config.Config { return &config.Config{} },
		MaxBody: api.DefaultMaxBody, MaxStreams: api.DefaultMaxStreams, Closing: closing, Incidents: recorder,
	}
	var running sync.WaitGroup
	running.Go(func() { replica.Mirror.Run(ctx) })
	running.Go(func() { reports.Run(ctx) })
	if f.recording {
		running.Go(func() { recorder.Run(ctx, st) })
	}
	replica.Mirror.AwaitFirstAttempt()

	f.reports, f.handler, f.endStreams = reports, replica.Router(), endStreams
	f.Endpoint = wire.Endpoint{URL: "http://localhost", HTTP: &http.Client{Transport: network{f.handler, ctx}}}
	f.Intercept(nil)
	f.stopReplica = func() {
		cancel()
		running.Wait()
		testenv.Must(f.T, st.Close())
	}
}

// Stop stops the instances and the replica.
func (f *Fleet) Stop() {
	f.endStreams()
	var closed sync.WaitGroup
	for _, i := range f.instances {
		closed.Go(i.Crash)
	}
	closed.Wait()
	f.stopReplica()
}

// Restart stops the replica, and starts another after a time.
func (f *Fleet) Restart(after time.Duration) {
	f.Intercept(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	})
	f.endStreams()
	f.stopReplica()
	time.Sleep(after)
	f.startReplica()
}

// RecordIncidents replaces the replica with one that records incidents. Call it before any instance joins.
func (f *Fleet) RecordIncidents() {
	f.recording = true
	f.Restart(0)
}

// SlowReports has the replica ask for reports at the slowest pace.
func (f *Fleet) SlowReports() { f.reports.SlowTo(wire.MaxPace) }

// Intercept puts something between the instances and the replica, or nothing if it is nil.
func (f *Fleet) Intercept(wrap func(replica http.Handler) http.Handler) {
	front := f.handler
	if wrap != nil {
		front = wrap(front)
	}
	f.front.Store(&front)
}

// Instance is a client with one breaker, "dep".
type Instance struct {
	*client.Breaker
	Client *client.Client
	die    context.CancelFunc
}

// Join starts an instance, without waiting for it to connect.
func (f *Fleet) Join(name string, policy client.Policy) *Instance {
	alive, die := context.WithCancel(context.Background())
	front := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*f.front.Load()).ServeHTTP(w, r) })
	c, err := client.New(client.Config{Servers: []string{"http://localhost"}, Instance: name, Logger: quiet, HTTPClient: &http.Client{Transport: network{front, alive}}})
	testenv.Must(f.T, err)
	b, err := c.Breaker("dep", client.WithPolicy(policy))
	testenv.Must(f.T, err)
	i := &Instance{Breaker: b, Client: c, die: die}
	f.instances = append(f.instances, i)
	return i
}

// Return makes one call that returns err, unless it is refused.
func (i *Instance) Return(err error) error {
	return i.Do(context.Background(), func(context.Context) error { return err })
}

// Exit ends the process as it should end, with Close.
func (i *Instance) Exit() {
	_ = i.Client.Close() // it is always nil
	i.die()
}

// Crash ends the process with no word to the service, which sees only its stream end.
func (i *Instance) Crash() {
	i.die()
	_ = i.Client.Close()
}

// MayAsk reports whether Begin may wait for the service.
func (i *Instance) MayAsk() bool { return i.State() != client.Closed }

// Begin implements [Guard].
func (i *Instance) Begin() func(error) {
	permit, err := i.Allow(context.Background())
	if err != nil {
		return nil
	}
	return permit.Done
}
