// Package virtual tests whole fleets on real Redis and a virtual clock, so that the default
// policy's minutes take a moment and no result depends on the machine's speed.
package virtual

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

var seeds = flag.Uint64("seeds", 4, "how many seeds each property test tries")

var (
	errDown  = testfleet.ErrDown
	adaptive = client.Policy{}
	// windowed chooses window mode, with its default settings.
	windowed = client.Policy{Probes: 1}
)

// fleet is a simulated fleet, and the test that it belongs to.
type fleet struct {
	*simulate.Fleet
	*testing.T
}

func onFleet(t *testing.T, test func(fleet)) {
	redis := StartRedis(t)
	simulate.OnVirtualClock(t, func(t *testing.T) {
		f := simulate.Start(t, redis.URL())
		defer f.Stop()
		test(fleet{f, t})
	})
}

// inBothModes runs a test in window mode and in adaptive mode.
func inBothModes(t *testing.T, test func(fleet, client.Policy)) {
	t.Run("window", func(t *testing.T) { onFleet(t, func(f fleet) { test(f, windowed) }) })
	t.Run("adaptive", func(t *testing.T) { onFleet(t, func(f fleet) { test(f, adaptive) }) })
}

// forEachSeed runs a property test.
func forEachSeed(t *testing.T, test func(f fleet, seed uint64)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { onFleet(t, func(f fleet) { test(f, seed) }) })
	}
}

// join starts n instances, and waits until they have reported.
func (f fleet) join(prefix string, n int, policy client.Policy) (all []*simulate.Instance) {
	for i := range n {
		all = append(all, f.Join(fmt.Sprint(prefix, i), policy))
	}
	time.Sleep(50 * time.Millisecond)
	return all
}

// each has every instance make one call that returns err, and returns how many were refused.
func each(instances []*simulate.Instance, err error) (refused int) {
	for _, i := range instances {
		if testfleet.Reason(i.Return(err)) != "" {
			refused++
		}
	}
	return refused
}

// every runs work at intervals, for a time.
func every(interval, length time.Duration, work func()) {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(interval) {
		work()
	}
}

// timeUntilOpen runs work at intervals until the fleet's circuit is open.
func (f fleet) timeUntilOpen(interval time.Duration, work func()) time.Duration {
	f.Helper()
	began := time.Now()
	for ; f.Peek("dep").State != state.Open; time.Sleep(interval) {
		if work(); time.Since(began) > 2*time.Minute {
			f.Fatalf("the fleet's circuit has not opened: %s", f.Peek("dep").Summary)
		}
	}
	return time.Since(began)
}

func (f fleet) inForce(field state.Field) int64 { return state.Resolve(f.Peek("dep").Policy)[field] }

func atMost[T int | int64 | float64 | time.Duration](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %v, want at most %v", what, got, limit)
	}
}

func guards(instances []*simulate.Instance) (all []simulate.Guard) {
	for _, i := range instances {
		all = append(all, i)
	}
	return all
}
