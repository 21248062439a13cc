package bench

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// A thousand clients, each making 100 calls a second on one breaker, go through an outage on the real clock.
func BenchmarkFleetOutage(b *testing.B) {
	const step, callsPerStep = 50 * time.Millisecond, 5
	r := newRig(b)
	breakers := r.breakers(r.clients(scaled(1000)), "dep")
	var down atomic.Bool
	var refusing atomic.Int64 // the clients that had a call refused in their latest step
	call := func(context.Context) error {
		if down.Load() {
			return testfleet.ErrDown
		}
		return nil
	}
	ctx, stop := context.WithTimeout(b.Context(), 3*time.Minute)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	// Each client has a caller of its own, since a call that asks for a permit waits.
	for _, breaker := range breakers {
		callers.Go(func() {
			for tick, before := time.Tick(step), int64(0); ctx.Err() == nil; <-tick {
				refused := int64(0)
				for range callsPerStep {
					if testfleet.Reason(breaker.Do(ctx, call)) != "" {
						refused = 1
					}
				}
				refusing.Add(refused - before)
				before = refused
			}
		})
	}
	time.Sleep(scaled(10 * time.Second)) // the pace settles

	redis, replica, began := r.redisSeconds(), r.Metric("process_cpu_seconds_total"), time.Now()
	down.Store(true)
	toRefuse := timed(func() { Eventually(b, "all refuse", func() bool { return refusing.Load() == int64(len(breakers)) }) })
	time.Sleep(scaled(20 * time.Second))
	down.Store(false)
	toRecover := timed(func() {
		Eventually(b, "all are back", func() bool {
			return refusing.Load() == 0 && !slices.ContainsFunc(breakers, func(b *client.Breaker) bool { return b.State() != client.Closed })
		})
	})
	length := time.Since(began).Seconds()
	report(b, map[string]float64{
		"to-refuse-sec": toRefuse.Seconds(), "to-recover-sec": toRecover.Seconds(),
		"redis-cores": (r.redisSeconds() - redis) / length, "replica-cores": (r.Metric("process_cpu_seconds_total") - replica) / length,
	})
}
