package bench

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

const busyBreakers = 10

// Every client keeps the same ten breakers busy, each at the given calls a second.
func BenchmarkFleetLoad(b *testing.B) {
	for _, size := range [][2]int{{100, 20}, {500, 20}, {500, 200}, {1000, 20}} {
		b.Run(fmt.Sprintf("clients=%d/rate=%d", size[0], size[1]), func(b *testing.B) { load(b, newRig(b), scaled(size[0]), size[1]) })
	}
}

func load(b *testing.B, r rig, n, rate int) {
	const step = 50 * time.Millisecond
	clients := r.clients(n)
	var breakers []*client.Breaker
	for i := range busyBreakers {
		breakers = append(breakers, r.breakers(clients, fmt.Sprint("dep-", i))...)
	}
	made, tick := 0.0, time.Tick(step)
	drive := func(length time.Duration) {
		for end := time.Now().Add(length); time.Now().Before(end); <-tick {
			for _, breaker := range breakers {
				for range rate / int(time.Second/step) {
					if made++; breaker.Do(b.Context(), succeed) != nil {
						b.Fatal("a healthy call was refused")
					}
				}
			}
		}
	}
	drive(scaled(10 * time.Second)) // the pace settles
	before, redis, replica := made, r.redisSeconds(), r.Metric("process_cpu_seconds_total")
	took := timed(func() { drive(scaled(20 * time.Second)) }).Seconds()
	metrics := map[string]float64{
		"calls/s": (made - before) / took, "redis-cores": (r.redisSeconds() - redis) / took,
		"replica-cores": (r.Metric("process_cpu_seconds_total") - replica) / took, "pace-sec": r.Metric("breakerd_report_pace_seconds"),
		"redis-B": r.redis.Stat("Memory", "used_memory"), "replica-B": r.Metric("process_resident_memory_bytes"),
	}
	time.Sleep(scaled(wire.LateAfter) + 3*wire.MinPace) // what has not arrived by now never will
	for i := range busyBreakers {
		made -= r.Metric(fmt.Sprintf(`circuit_breaker_calls_total{name="dep-%d",outcome="success"}`, i))
	}
	metrics["lost-outcomes"] = made
	report(b, metrics)
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// One client calls each of many breakers once. For the snapshot, a tenth are then open.
func BenchmarkFleetGrowth(b *testing.B) {
	for _, n := range []int{5000, 50_000} {
		b.Run(fmt.Sprint("breakers=", n), func(b *testing.B) { grow(b, scaled(n)) })
	}
}

func grow(b *testing.B, n int) {
	r := newRig(b)
	clients := r.clients(1)
	name := func(i int) string { return fmt.Sprintf("http:host-%d.example.com", i) }
	heap, redis := heapBytes(), r.redis.Stat("Memory", "used_memory")
	for i := range n {
		Must(b, r.breakers(clients, name(i))[0].Do(b.Context(), succeed))
		if (i+1)%250 == 0 {
			Eventually(b, "the breakers are stored", func() bool { return r.redis.DBSize(b.Context()).Val() > int64(i) })
		}
	}
	metrics := map[string]float64{
		"client-B/breaker": (heapBytes() - heap) / float64(n), "redis-B/breaker": (r.redis.Stat("Memory", "used_memory") - redis) / float64(n),
	}
	for i := range n / 10 {
		r.Force(name(i), "open", "1h")
	}
	measure := func(unit string, work func()) {
		var took []time.Duration
		for range 3 {
			time.Sleep(150 * time.Millisecond) // outlasts the replica's cache of the snapshot
			took = append(took, timed(work))
		}
		metrics[unit] = median(took)
	}
	measure("list-all-sec", func() {
		listed := 0
		for page := (protocol.List{Next: "0"}); page.Next != ""; listed += len(page.Breakers) {
			page = testfleet.Do[protocol.List](r.Service, "GET", "/v1/breakers?after="+page.Next, "")
		}
		Equal(b, "listed", listed, n)
	})
	measure("list-worst-sec", func() { testfleet.Do[protocol.List](r.Service, "GET", "/v1/breakers?order=worst&limit=100", "") })
	measure("metrics-sec", func() { Equal(b, "breakers", r.Metric("breakerd_breakers"), float64(n)) })
	measure("snapshot-sec", func() {
		response, err := r.Send(b.Context(), "GET", "/v1/watch", nil)
		Must(b, err)
		_ = wire.ReadStream(response.Body, func(wire.Frame) { response.Body.Close() })
	})
	metrics["replica-B"] = r.Metric("process_resident_memory_bytes")
	for i := 0; i < n; i += 250 {
		failures := wire.Report{Instance: "failing", Client: "failing-client", Sequence: int64(i + 1)}
		for j := i; j < i+250; j++ {
			failures.Entries = append(failures.Entries, state.Entry{Name: name(j), Started: 30, Failures: 30, Run: 30})
		}
		r.Try("POST", "/v1/reports", string(wire.JSON(failures)))
	}
	measure("list-worst-failing-sec", func() { testfleet.Do[protocol.List](r.Service, "GET", "/v1/breakers?order=worst&limit=100", "") })
	report(b, metrics)
}

// Each client watches its own few names, beside many forced breakers, when a standing override is set on one name of each.
func BenchmarkFleetStandingOverride(b *testing.B) {
	r := newRig(b)
	for i := range scaled(10_000) {
		r.Force(fmt.Sprint("other-", i), "open", "1h")
	}
	var breakers []*client.Breaker
	var clients []*client.Client
	for i := range scaled(2000) {
		c, err := client.New(client.Config{Servers: []string{r.URL}, Match: []string{fmt.Sprintf("team-%d:*", i)}, Logger: slog.New(slog.DiscardHandler)})
		Must(b, err)
		defer c.Close()
		Eventually(b, "a client connects", func() bool { return c.Status().Connected })
		clients, breakers = append(clients, c), append(breakers, r.breakers([]*client.Client{c}, fmt.Sprintf("team-%d:mail", i))...)
	}
	took := timed(func() {
		r.Stand(`"match":"team-*","state":"open","duration":"1h"`)
		for _, breaker := range breakers {
			Eventually(b, "a client obeys", func() bool { return breaker.State() == client.Open })
		}
	})
	disconnected := map[*client.Client]bool{}
	for end := time.Now().Add(scaled(10 * time.Second)); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		for _, c := range clients {
			if !c.Status().Connected {
				disconnected[c] = true
			}
		}
	}
	report(b, map[string]float64{"to-obey-sec": took.Seconds(), "disconnected": float64(len(disconnected))})
}

// meter counts a client's requests, and the bytes of the replies' bodies.
type meter struct{ requests, received atomic.Int64 }

func (m *meter) Write(p []byte) (int, error) {
	m.received.Add(int64(len(p)))
	return len(p), nil
}

func (m *meter) RoundTrip(request *http.Request) (*http.Response, error) {
	m.requests.Add(1)
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, m), response.Body}
	}
	return response, err
}

func BenchmarkFleetIdleClient(b *testing.B) {
	r, traffic := newRig(b), &meter{}
	c, err := client.New(client.Config{Servers: []string{r.URL}, HTTPClient: &http.Client{Transport: traffic}, Logger: slog.New(slog.DiscardHandler)})
	Must(b, err)
	defer c.Close()
	Must(b, r.breakers([]*client.Client{c}, "dep")[0].Do(b.Context(), succeed))
	r.Await("dep", "has the call", func(dep protocol.Breaker) bool { return dep.Window.Successes == 1 })
	traffic.requests.Store(0)
	traffic.received.Store(0)
	length := scaled(10 * time.Second)
	time.Sleep(length)
	report(b, map[string]float64{"requests": float64(traffic.requests.Load()), "received-B/s": float64(traffic.received.Load()) / length.Seconds()})
}
