package test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

var soak = flag.Duration("soak", 10*time.Minute, "how long the soak runs; a client keeps an idle name for six minutes, so it needs nine or more")

// TestSoak keeps one client for the whole run, replaces one of twenty others
// every 200 ms, and uses 50 new names a second, far past the limit on breakers.
func TestSoak(t *testing.T) {
	onlyLong(t)
	store := StartRedis(t)
	s := newReplica(t, "--redis", store.URL(), "--max-breakers", "2000").start()
	random, serial := random(0), 0
	policy := client.WithPolicy(client.Policy{Window: 3 * time.Second, MinCalls: 5, Cooldown: time.Second, MaxCooldown: 2 * time.Second})
	start := func() *client.Client {
		serial++
		c, err := client.New(client.Config{Servers: []string{s.URL}, Instance: fmt.Sprint("pod-", serial), Logger: slog.New(slog.DiscardHandler)})
		Must(t, err)
		return c
	}
	call := func(c *client.Client, name string, fails bool) {
		b, err := c.Breaker(name, policy)
		Must(t, err)
		_ = b.Do(t.Context(), func(context.Context) error { return map[bool]error{true: ErrDown}[fails] })
	}
	var clients [21]*client.Client
	for i := range clients {
		clients[i] = start()
	}
	defer func() {
		for _, c := range clients {
			Must(t, c.Close())
		}
	}()

	gauges := []struct {
		name    string
		read    func() float64
		samples []float64
	}{
		{name: "replica goroutines", read: func() float64 { return s.Metric("go_goroutines") }},
		{name: "replica heap goal", read: func() float64 { return s.Metric("go_memstats_next_gc_bytes") }},
		{name: "Redis memory", read: func() float64 { return store.Stat("Memory", "used_memory") }},
		{name: "client goroutines", read: func() float64 { return float64(runtime.NumGoroutine()) }},
		{name: "client heap", read: func() float64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return float64(stats.HeapAlloc)
		}},
	}
	began, sample := time.Now(), time.Tick(*soak/100)
	for step, tick := 0, time.Tick(20*time.Millisecond); len(gauges[0].samples) < 100; step++ {
		select {
		case <-sample:
			for i := range gauges {
				gauges[i].samples = append(gauges[i].samples, gauges[i].read())
			}
		case <-tick:
		}
		call(clients[0], fmt.Sprint("host-", step), step%10 == 0)
		for _, c := range clients {
			// Each of ten shared dependencies is down for a tenth of the time.
			dependency := random.IntN(10)
			call(c, fmt.Sprint("shared-", dependency), int(time.Since(began).Seconds()/6)%10 == dependency)
		}
		if i := 1 + random.IntN(20); step%10 == 0 {
			Must(t, clients[i].Close())
			clients[i] = start()
		}
	}
	for _, gauge := range gauges {
		var medians []int
		for tenth := range slices.Chunk(gauge.samples, 10) {
			medians = append(medians, int(slices.Sorted(slices.Values(tenth))[5]))
		}
		t.Logf("%s, by tenth of the run: %v", gauge.name, medians)
		// Steady growth from nothing would add 27% between these two.
		if medians[9] > medians[7]*112/100 {
			t.Errorf("%s has not levelled off", gauge.name)
		}
	}
}
