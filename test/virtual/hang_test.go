package virtual

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
)

func taking(length time.Duration) dependency {
	return func(simulate.Call) simulate.Fate { return simulate.Fate{Takes: length} }
}

// missDeadline makes a call that runs until its caller's deadline, and waits until it has been reported.
func missDeadline(instance *simulate.Instance, deadline time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	_ = instance.Do(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	time.Sleep(time.Second)
}

func TestAHungCallCountsOnceAtHangAfterAndIsNotCut(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		policy.HangAfter = 2 * time.Second
		only := f.join("web", 1, policy)[0]
		var running sync.WaitGroup
		var cut error
		running.Go(func() {
			_ = only.Do(context.Background(), func(ctx context.Context) error {
				time.Sleep(5 * time.Second)
				cut = ctx.Err()
				return errDown
			})
		})
		time.Sleep(1900 * time.Millisecond)
		Equal(f, "failures just before", f.Peek("dep").Window.Failures, 0)
		time.Sleep(400 * time.Millisecond)
		Equal(f, "failures just after", f.Peek("dep").Window.Failures, 1)
		running.Wait()
		Must(f, cut)

		missDeadline(only, time.Second)
		Equal(f, "counts", f.Peek("dep").Window.Counts, state.Counts{Started: 2, Failures: 1, Ignored: 1})
	})
}

func TestAnEndlessHangStopsTheFleet(t *testing.T) {
	for name, policy := range map[string]client.Policy{"given": {HangAfter: time.Second, Window: 4 * time.Second}, "learned": adaptive} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(f fleet) {
				instances := f.join("web", 3, policy)
				f.run(instances, 1, 50, 3*time.Second, healthy)
				c := f.run(instances, 2, 50, 20*time.Second, func(simulate.Call) simulate.Fate { return simulate.TimingOut(time.Hour) })
				atMost(f, "calls piled up, of 1,000", c.failed, 200)
				Equal(f, "state", f.Peek("dep").State, state.Open)
			})
		})
	}
}

func TestAdaptiveModeLearnsWhenACallHasHung(t *testing.T) {
	for latency, want := range map[time.Duration]int64{20 * time.Millisecond: 1000, 400 * time.Millisecond: 2048} {
		onFleet(t, func(f fleet) {
			instances := f.join("web", 1, adaptive)
			Equal(f, "before any call is timed", f.Peek("dep").Adaptive.HangAfter, 10_000)
			f.run(instances, 1, 20, 4*time.Second, taking(latency))
			Equal(f, "once it has learned", f.Peek("dep").Adaptive.HangAfter, want)

			missDeadline(instances[0], latency/2)
			Equal(f, "failures after a deadline shorter than healthy calls need", f.Peek("dep").Window.Failures, 0)
			missDeadline(instances[0], latency*2)
			Equal(f, "failures after a fair deadline", f.Peek("dep").Window.Failures, 1)
		})
	}
}

func TestADependencyThatHasBecomeSlowerForGoodIsNotShutOut(t *testing.T) {
	onFleet(t, func(f fleet) {
		instances := f.join("web", 3, adaptive)
		f.run(instances, 1, 20, 5*time.Second, healthy)
		atMost(f, "time to the last refusal", f.run(instances, 2, 20, 2*time.Minute, taking(5*time.Second)).lastRefusal, time.Minute)
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}
