package virtual

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
)

// incident is a small fleet that wants two and a half times the capacity, for half a minute.
func incident(kind simulate.Kind, deadline float64) simulate.Incident {
	return simulate.Incident{
		Kind: kind, Seed: 1, Instances: 3, Attempts: 1, Demand: 100, Capacity: 40, Latency: 0.1, Spread: 0.3, Deadline: deadline,
		Severity: 0.5, Calm: 4, Fault: 30, After: 10,
	}
}

func TestAnOverloadedDependencyIsKeptNearItsCapacity(t *testing.T) {
	for _, want := range []struct {
		simulate.Incident
		served, failed float64
		why            state.Cause
	}{
		{incident(simulate.Queue, 2), 0.8, 0.15, state.ByBacklog},
		{incident(simulate.Patient, 60), 0.85, 0.05, state.ByBacklog},
		{incident(simulate.Quota, 2), 0.85, 0.2, state.ByThrottling},
		{incident(simulate.Strict, 2), 0.55, 0.25, state.ByThrottling},
		{incident(simulate.Collapse, 2), 0.55, 0.35, state.ByFailurePercent},
	} {
		t.Run(string(want.Kind), func(t *testing.T) {
			onFleet(t, func(f fleet) {
				got := f.Meet(want.Incident)
				atMost(f, "capacity that went unused", 1-got.Served, 1-want.served)
				atMost(f, "share of the calls sent that failed", got.Failed, want.failed)
				atMost(f, "median latency, to a healthy call's", got.Slower, 4)
				atMost(f, "seconds of traffic lost afterwards", got.LostAfter, 6)
				Contains(f, f.Causes("dep"), string(want.why))
			})
		})
	}
}

func TestAFewSlowCallsAreNotMistakenForAQueueThatLasts(t *testing.T) {
	in := incident(simulate.MixedQueue, 60)
	in.Latency, in.Calm, in.After = 0.4, 12, 15
	onFleet(t, func(f fleet) {
		got := f.Meet(in)
		atMost(f, "capacity that went unused", 1-got.Served, 0.25)
		atMost(f, "seconds of traffic lost afterwards", got.LostAfter, 9)
	})
}

func TestAQueueThatIsSlowToDrainIsNotMistakenForTheUsualLatency(t *testing.T) {
	in := incident(simulate.SlowPace, 60)
	in.Latency, in.Demand, in.Fault, in.After = 0.05, 130, 40, 15
	onFleet(t, func(f fleet) {
		got := f.Meet(in)
		atMost(f, "capacity that went unused", 1-got.Served, 0.25)
		atMost(f, "median latency, to a healthy call's", got.Slower, 40)
		atMost(f, "seconds of traffic lost afterwards", got.LostAfter, 9)
	})
}

func TestAHealthyDependencyLosesNextToNothing(t *testing.T) {
	for _, kind := range []simulate.Kind{simulate.Farther, simulate.Burst, simulate.Mixed, simulate.SickZone} {
		t.Run(string(kind), func(t *testing.T) {
			in := incident(kind, 60)
			in.Fault, in.After = 15, 1
			onFleet(t, func(f fleet) { atMost(f, "share of the healthy calls lost", 1-f.Meet(in).Served, 0.03) })
		})
	}
}

func TestCriticalCallsAreServedFirstInAnOverload(t *testing.T) {
	onFleet(t, func(f fleet) {
		in := incident(simulate.Patient, 60)
		in.Critical, in.After = 0.15, 0
		atMost(f, "share of the critical calls lost", 1-f.Meet(in).Critical, 0.05)
	})
}

// keepCalling has each instance make a call at intervals, for a time. Each call has a goroutine, since it may wait.
func keepCalling(instances []*simulate.Instance, interval, length time.Duration, call func(instance, turn int)) {
	var calls sync.WaitGroup
	turn := 0
	every(interval/time.Duration(len(instances)), length, func() {
		instance, round := turn%len(instances), turn/len(instances)
		turn++
		calls.Go(func() { call(instance, round) })
	})
	calls.Wait()
}

func TestRetryingRefusalsGainsNothing(t *testing.T) {
	// run returns the calls of each instance that reach a dependency with so much capacity. The first instance may retry refusals.
	run := func(t *testing.T, capacity float64, retries int) (reached [4]int) {
		onFleet(t, func(f fleet) {
			instances, serve, began := f.join("web", len(reached), adaptive), healthy, time.Now()
			var mu sync.Mutex
			call := func(instance, _ int) {
				for try := 0; try == 0 || instance == 0 && try <= retries; try++ {
					err := instances[instance].Do(context.Background(), func(context.Context) error {
						mu.Lock()
						defer mu.Unlock()
						reached[instance]++
						return serve(simulate.Call{At: time.Since(began), Luck: 0.5}).Err
					})
					if !errors.Is(err, client.ErrRefused) {
						return
					}
					time.Sleep(2 * time.Millisecond)
				}
			}
			keepCalling(instances, 50*time.Millisecond, 2*time.Second, call)
			serve = simulate.Shedding(capacity)
			keepCalling(instances, 50*time.Millisecond, 3*time.Second, call)
			clear(reached[:])
			keepCalling(instances, 50*time.Millisecond, 20*time.Second, call)
		})
		return reached
	}
	total := func(reached [4]int) int { return reached[0] + reached[1] + reached[2] + reached[3] }
	var patient, eager int
	for range 4 { // with or without retries, one run differs from the next by up to a quarter
		patient, eager = patient+total(run(t, 0, 0)), eager+total(run(t, 0, 20))
	}
	atMost(t, "calls that reach a dead dependency", eager, patient*5/4)
	shared := run(t, 24, 20)
	atMost(t, "the retrying instance's share of the calls", float64(shared[0])/float64(total(shared)), 0.33)
}

func TestAQuotaHoldsInEveryPeriodAndServesByPriority(t *testing.T) {
	onFleet(t, func(f fleet) {
		const limit, length = 20, 20 * time.Second
		instances := f.join("web", 4, client.Policy{RateLimit: "20/s", MaxWait: 2 * time.Second})
		priorities := []client.Priority{client.Critical, client.Normal, client.Background, client.Background, client.Background}
		var mu sync.Mutex
		var times []time.Time
		refused := map[client.Priority]int{}
		keepCalling(instances, 100*time.Millisecond, length, func(instance, turn int) {
			priority := priorities[(turn+instance)%len(priorities)]
			err := instances[instance].Do(client.ContextWithPriority(context.Background(), priority), func(context.Context) error { return nil })
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				times = append(times, time.Now())
			} else {
				refused[priority]++
			}
		})
		slices.SortFunc(times, time.Time.Compare)
		for i := limit; i < len(times); i++ {
			atMost(f, "a period, to the time that one call more than the limit takes", time.Second, times[i].Sub(times[i-limit]))
		}
		atMost(f, "share of the quota that went unused", 1-float64(len(times))/limit/length.Seconds(), 0.1)
		Equal(f, "critical calls refused, of 160", refused[client.Critical], 0)
		atMost(f, "normal calls refused, of 160", refused[client.Normal], 3)
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}
