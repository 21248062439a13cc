package bench

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/sony/gobreaker/v2"

	"github.com/breakerd/breakerd/bench/peers"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
)

var overloadChart = flag.String("chart", "", "draw the HTTP overloads in this SVG file")

// guard runs a call, or refuses it.
type guard func(ctx context.Context, call func(context.Context) error) error

// contender makes the guard of each instance in a fleet.
type contender struct {
	name  string
	guard func(instance int) guard
}

// contenders returns one fleet of each. The hand-set limit is one semaphore for all the instances, which
// a real fleet cannot have, and its size is chosen with the capacity known.
func (r rig) contenders(instances int, name string, handSet int) []contender {
	breakers, slots := r.breakers(r.clients(instances), name), make(chan struct{}, handSet)
	return []contender{
		{"no-breaker", func(int) guard {
			return func(ctx context.Context, call func(context.Context) error) error { return call(ctx) }
		}},
		{"gobreaker", func(int) guard {
			b := gobreaker.NewCircuitBreaker[struct{}](peers.QuickSettings())
			return func(ctx context.Context, call func(context.Context) error) error {
				_, err := b.Execute(func() (struct{}, error) { return struct{}{}, call(ctx) })
				return err
			}
		}},
		{"adaptive-limiter", func(int) guard {
			limiter := adaptivelimiter.NewWithDefaults[struct{}]()
			return func(ctx context.Context, call func(context.Context) error) error {
				permit, admitted := limiter.TryAcquirePermit()
				if !admitted {
					return adaptivelimiter.ErrExceeded
				}
				defer permit.Record() // a timeout too, since its time is the only sign that the limiter has
				return call(ctx)
			}
		}},
		{"hand-set-limit", func(int) guard {
			return func(ctx context.Context, call func(context.Context) error) error {
				select {
				case slots <- struct{}{}:
					defer func() { <-slots }()
					return call(ctx)
				default:
					return client.ErrRefused
				}
			}
		}},
		{"breakerd", func(i int) guard { return breakers[i].Do }},
	}
}

// overload is a real dependency that loses capacity for a minute.
type overload struct {
	name      string
	instances int
	// demand and capacity are calls a second. handSet is the best limit on the calls in flight.
	demand, capacity float64
	deadline         time.Duration
	handSet          int
	// start starts one copy of the dependency. It has less capacity while overloaded is set.
	start func(b *testing.B, overloaded *atomic.Bool) (call func(context.Context) error)
}

// outcome is what one fleet got during an overload. served and load are shares of the capacity.
type outcome struct {
	contender         string
	served, load, p50 float64
}

// run puts every contender through the overload at once, each with its own copy of the dependency.
func (o overload) run(b *testing.B, r rig) []outcome {
	contenders := r.contenders(o.instances, o.name, o.handSet)
	outcomes, overloaded := make([]outcome, len(contenders)), new(atomic.Bool)
	running, stop := context.WithCancel(b.Context())
	calm, length := scaled(10*time.Second), scaled(time.Minute)
	var calls []func(context.Context) error
	for range contenders {
		calls = append(calls, o.start(b, overloaded))
	}
	var fleets sync.WaitGroup
	for i, c := range contenders {
		fleets.Go(func() {
			sent, times := o.drive(running, c, calls[i], overloaded)
			outcomes[i] = outcome{contender: c.name, load: float64(sent) / o.capacity / length.Seconds(), served: float64(len(times)) / o.capacity / length.Seconds()}
			if len(times) > 0 {
				outcomes[i].p50 = median(times)
			}
		})
	}
	time.Sleep(calm)
	overloaded.Store(true)
	time.Sleep(length)
	overloaded.Store(false)
	stop()
	fleets.Wait()
	return outcomes
}

// drive makes calls until the context ends. It returns how many were sent in the overload, and the times of those that succeeded in it.
func (o overload) drive(running context.Context, c contender, call func(context.Context) error, overloaded *atomic.Bool) (sent int, times []time.Duration) {
	var guards []guard
	for i := range o.instances {
		guards = append(guards, c.guard(i))
	}
	var mu sync.Mutex
	var callers sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 1))
	arrive(running, random, o.demand, func() {
		guard := guards[random.IntN(len(guards))]
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(running, o.deadline)
			defer cancel()
			began, during, made := time.Now(), overloaded.Load(), false
			err := guard(ctx, func(ctx context.Context) error { made = true; return call(ctx) })
			mu.Lock()
			defer mu.Unlock()
			if made && during {
				sent++
			}
			if err == nil && overloaded.Load() {
				times = append(times, time.Since(began))
			}
		})
	})
	callers.Wait()
	return sent, times
}

// arrive calls start at random moments, so many times a second, until the context ends.
func arrive(ctx context.Context, random *rand.Rand, perSecond float64, start func()) {
	for next := time.Now(); ctx.Err() == nil; start() {
		next = next.Add(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second)))
		time.Sleep(time.Until(next))
	}
}

func BenchmarkOverload(b *testing.B) {
	charted := map[time.Duration][]outcome{}
	for _, o := range []overload{
		{name: "http-1s", instances: 20, demand: 120, capacity: 60, deadline: time.Second, handSet: 8, start: startWorkerPool},
		{name: "http-30s", instances: 20, demand: 120, capacity: 60, deadline: 30 * time.Second, handSet: 8, start: startWorkerPool},
		{name: "postgres", instances: 10, demand: 20, capacity: 10, deadline: 2 * time.Second, handSet: 4, start: startHotRow},
	} {
		b.Run(o.name, func(b *testing.B) {
			charted[o.deadline] = o.run(b, newRig(b))
			report(b, nil)
			for _, got := range charted[o.deadline] {
				fmt.Printf("%-9s %-17s %3.0f%% of capacity served, under %3.0f%% of it, at a p50 of %5.0f ms\n", o.name, got.contender, 100*got.served, 100*got.load, 1000*got.p50)
			}
		})
	}
	if *overloadChart != "" {
		Must(b, drawOverloads(*overloadChart, charted[time.Second], charted[30*time.Second]))
	}
}
