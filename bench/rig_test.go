// Package bench measures breakerd beside its baselines. The service and Redis
// are real processes; the clients are in the benchmark's own. With -short the
// sizes shrink, to check only that everything runs.
package bench

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

var binary string

func TestMain(m *testing.M) {
	if os.Getenv(relayVariable) != "" {
		panic(relay(os.Args[1], os.Args[2]))
	}
	bin, remove := Build("cmd/breakerd")
	defer remove()
	binary = filepath.Join(bin, "breakerd")
	m.Run()
}

func scaled[T ~int | ~int64](full T) T {
	if testing.Short() {
		return full / 20
	}
	return full
}

// rig is one replica on one Redis.
type rig struct {
	testfleet.Service
	redis *Redis
}

func newRig(b *testing.B) rig {
	redis := StartRedis(b)
	return rig{testfleet.NewDaemon(b, binary, "--redis", redis.URL()).Serve().Service, redis}
}

// clients returns n connected clients, each with its own connections.
func (r rig) clients(n int) []*client.Client {
	return r.clientsVia(n, func(int) *http.Client { return nil })
}

func (r rig) clientsVia(n int, link func(i int) *http.Client) []*client.Client {
	clients := make([]*client.Client, n)
	for i := range clients {
		c, err := client.New(client.Config{Servers: []string{r.URL}, Instance: fmt.Sprint("web-", i), HTTPClient: link(i), Logger: slog.New(slog.DiscardHandler)})
		Must(r.T, err)
		clients[i] = c
	}
	r.T.Cleanup(func() {
		var closing sync.WaitGroup
		for _, c := range clients {
			closing.Go(func() { _ = c.Close() })
		}
		closing.Wait()
	})
	for _, c := range clients {
		Eventually(r.T, "a client connects", func() bool { return c.Status().Connected })
	}
	return clients
}

// breakers returns each client's breaker of a name.
func (r rig) breakers(clients []*client.Client, name string, opts ...client.Option) (all []*client.Breaker) {
	for _, c := range clients {
		breaker, err := c.Breaker(name, opts...)
		Must(r.T, err)
		all = append(all, breaker)
	}
	return all
}

func (r rig) redisSeconds() float64 {
	return r.redis.Stat("CPU", "used_cpu_sys") + r.redis.Stat("CPU", "used_cpu_user")
}

func succeed(context.Context) error { return nil }

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

func median(samples []time.Duration) float64 {
	slices.Sort(samples)
	return samples[len(samples)/2].Seconds()
}

// report replaces ns/op, for a benchmark that makes one long measurement.
func report(b *testing.B, metrics map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range metrics {
		b.ReportMetric(value, unit)
	}
}
