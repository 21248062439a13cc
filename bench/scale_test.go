package bench

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// largeFleet is stand-ins, divided between two replicas of one Redis, and one real client on each replica.
type largeFleet struct {
	crowd
	b        *testing.B
	size     int
	rig      rig
	replicas [2]*testfleet.Daemon
	// stop ends the reports, and leaves the streams open.
	stop func()
	// refused counts the real clients' calls that were, and disconnected the moments at which each was.
	refused      atomic.Int64
	disconnected [2]atomic.Int64
}

func startLargeFleet(b *testing.B, size int) *largeFleet {
	f := &largeFleet{b: b, size: size - 2, rig: rig{redis: StartRedis(b)}}
	var urls, addresses []string
	for i := range f.replicas {
		f.replicas[i] = testfleet.NewDaemon(b, binary, "--redis", f.rig.redis.URL()).Serve()
		urls, addresses = append(urls, f.replicas[i].URL), append(addresses, strings.TrimPrefix(f.replicas[i].URL, "http://"))
	}
	f.links = map[string]chan reportLink{addresses[0]: make(chan reportLink, size), addresses[1]: make(chan reportLink, size)}
	f.rig.Service = f.replicas[0].Service
	ctx, cancel := context.WithTimeout(b.Context(), 5*time.Minute)
	reporting, stop := context.WithCancel(ctx)
	var streams, reporters sync.WaitGroup
	f.stop = func() { stop(); reporters.Wait() }
	b.Cleanup(func() { cancel(); reporters.Wait(); streams.Wait(); f.closeLinks() })
	for i := range f.size {
		s := &standIn{crowd: &f.crowd, id: fmt.Sprintf("web-%06d", i), servers: []string{addresses[i%2], addresses[1-i%2]}, wake: make(chan struct{}, 1)}
		for j := range busyBreakers {
			s.hold(j, state.View{})
		}
		streams.Go(func() { s.watch(ctx) })
		reporters.Go(func() { s.report(reporting) })
		if i%100 == 99 {
			time.Sleep(scaled(200 * time.Millisecond))
		}
	}
	for i := range urls {
		c, err := client.New(client.Config{Servers: []string{urls[i], urls[1-i]}, Logger: slog.New(slog.DiscardHandler)})
		Must(b, err)
		b.Cleanup(func() { _ = c.Close() })
		Eventually(b, "a client connects", func() bool { return c.Status().Connected })
		breaker, err := c.Breaker("dep-1")
		Must(b, err)
		reporters.Go(func() {
			for tick := time.Tick(10 * time.Millisecond); reporting.Err() == nil; <-tick {
				if breaker.Do(ctx, succeed) != nil {
					f.refused.Add(1)
				} else {
					f.successes.Add(1)
				}
				if status := c.Status(); !status.Connected || status.Err != nil {
					f.disconnected[i].Add(1)
				}
			}
			_ = c.Flush(ctx) // a loss shows in the counts
		})
	}
	time.Sleep(scaled(10 * time.Second)) // the pace settles
	return f
}

func (f *largeFleet) closeLinks() {
	for _, idle := range f.links {
		for len(idle) > 0 {
			(<-idle).conn.Close()
		}
	}
}

func (f *largeFleet) sum(series string) float64 {
	return f.replicas[0].Metric(series) + f.replicas[1].Metric(series)
}

func ownSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// cores returns the processor time of each kind of process, for each second of a while.
func (f *largeFleet) cores(length time.Duration) map[string]float64 {
	read := func() map[string]float64 {
		return map[string]float64{"redis-cores": f.rig.redisSeconds(), "replica-cores": f.sum("process_cpu_seconds_total"), "stand-in-cores": ownSeconds()}
	}
	before := read()
	took := timed(func() { time.Sleep(scaled(length)) })
	after := read()
	for unit := range after {
		after[unit] = (after[unit] - before[unit]) / took.Seconds()
	}
	return after
}

func (f *largeFleet) await(what string, condition func() bool) float64 {
	return timed(func() { Eventually(f.b, what, condition) }).Seconds()
}

func BenchmarkFleetScale(b *testing.B) {
	for _, size := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("healthy/instances=", size), func(b *testing.B) { startLargeFleet(b, scaled(size)).healthy() })
	}
	b.Run("outage", func(b *testing.B) { startLargeFleet(b, scaled(10_000)).outage() })
	b.Run("replica-dies", func(b *testing.B) { startLargeFleet(b, scaled(10_000)).loseReplica() })
}

func (f *largeFleet) healthy() {
	metrics := f.cores(20 * time.Second)
	metrics["pace-sec"], metrics["redis-B"] = f.rig.Metric("breakerd_report_pace_seconds"), f.rig.redis.Stat("Memory", "used_memory")
	metrics["replica-B/client"] = f.sum("process_resident_memory_bytes") / float64(f.size)
	metrics["members"] = float64(f.rig.Peek("dep-2").Members.Count)
	f.stop()
	time.Sleep(time.Second) // the pools are sent
	uncounted := float64(f.successes.Load())
	for i := range busyBreakers {
		uncounted -= f.sum(fmt.Sprintf(`circuit_breaker_calls_total{name="dep-%d",outcome="success"}`, i))
	}
	metrics["lost-outcomes"], metrics["lost-reports"] = uncounted, float64(f.lost.Load())
	report(f.b, metrics)
}

func (f *largeFleet) outage() {
	f.down.Store(true)
	toRefuse := f.await("all refuse", func() bool { return f.limited.Load() == int64(f.size) })
	time.Sleep(scaled(5 * time.Second))
	metrics := f.cores(10 * time.Second)
	history := testfleet.Do[protocol.Events](f.rig.Service, "GET", "/v1/breakers/dep-0/events", "").Events
	f.down.Store(false)
	metrics["to-refuse-sec"], metrics["to-recover-sec"] = toRefuse, f.await("all are back", func() bool { return f.limited.Load() == 0 })
	metrics["voters"], metrics["lost-reports"] = float64(history[len(history)-1].Members), float64(f.lost.Load())
	report(f.b, metrics)
}

func (f *largeFleet) loseReplica() {
	f.lost.Store(0)
	f.disconnected[0].Store(0)
	f.replicas[1].Kill()
	toMove := f.await("all have moved", func() bool { return f.rig.Metric("breakerd_streams") >= float64(f.size) })
	time.Sleep(scaled(10 * time.Second))
	report(f.b, map[string]float64{
		"to-move-sec": toMove, "lost-reports": float64(f.lost.Load()), "refused-calls": float64(f.refused.Load() + f.limited.Load()),
		"other-streams-broken": float64(f.moves.Load() - int64(f.size/2)), "other-client-troubled": float64(f.disconnected[0].Load()),
	})
}
