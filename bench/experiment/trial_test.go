package experiment

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/breakerd/breakerd/bench/peers"
	"github.com/breakerd/breakerd/pkg/client"
)

const (
	step = 50 * time.Millisecond
	// A full window of healthy calls comes before each fault.
	warmUp = 35 * time.Second
	// afterwards is long enough for the longest cooldown and the ramp.
	afterwards = 90 * time.Second
)

var errDown = errors.New("the dependency is down")

// guard is one instance's breaker. Its call runs work unless it refuses.
type guard struct {
	call             func(work func() error)
	closed, halfOpen func() bool
}

// contender starts a breaker on each instance.
type contender struct {
	name  string
	start func(t *testing.T, redisURL string, instances int) (guards []guard, stop func())
}

func shared(name string, policy client.Policy) contender {
	return contender{name, func(t *testing.T, redisURL string, instances int) (guards []guard, stop func()) {
		breakers, stop := startFleet(t, redisURL, instances, policy)
		for _, b := range breakers {
			guards = append(guards, guard{
				call:   func(work func() error) { _ = b.Do(context.Background(), func(context.Context) error { return work() }) },
				closed: func() bool { return b.State() == client.Closed }, halfOpen: func() bool { return b.State() == client.HalfOpen },
			})
		}
		return guards, stop
	}}
}

func perInstance(name string, build func() guard) contender {
	return contender{name, func(_ *testing.T, _ string, instances int) (guards []guard, stop func()) {
		for range instances {
			guards = append(guards, build())
		}
		return guards, func() {}
	}}
}

func newGobreaker() guard {
	b := peers.Gobreaker()
	return guard{
		call:   func(work func() error) { _, _ = b.Execute(func() (struct{}, error) { return struct{}{}, work() }) },
		closed: func() bool { return b.State() == gobreaker.StateClosed }, halfOpen: func() bool { return b.State() == gobreaker.StateHalfOpen },
	}
}

func newFailsafe() guard {
	b := peers.Failsafe()
	return guard{closed: b.IsClosed, halfOpen: b.IsHalfOpen, call: func(work func() error) {
		if b.TryAcquirePermit() {
			b.RecordError(work())
		}
	}}
}

// scenario is a fault. Outside it, 1% of calls fail.
type scenario struct {
	name   string
	length time.Duration
	// failing is the share of an instance's calls that fail during it.
	failing func(instance int) float64
}

func everywhere(share float64) func(int) float64 { return func(int) float64 { return share } }

type fleet struct {
	instances int
	// rate is each instance's calls a second, at random moments.
	rate float64
}

// result is what one fault cost. Times are in seconds.
type result struct {
	// wasted calls were made during the fault, and failed. Spurned ones were refused, and would have succeeded.
	wasted, probes, spurned float64
	// toTrip runs until most instances are not closed, and is NaN if they never were.
	// toRecover runs from the end of the fault to the last refusal.
	toTrip, toRecover float64
	// trips counts the times that a circuit opened, per instance, leaving out the first instance, which may be the sick one.
	trips float64
}

// trial is one contender through one fault. The seed fixes every call and its fate.
type trial struct {
	fleet
	scenario
	guards  []guard
	random  *rand.Rand
	tripped []bool
	result
}

func (tr *trial) run() result {
	tr.toTrip, tr.tripped = math.NaN(), make([]bool, tr.instances)
	next, tick := -warmUp.Seconds(), time.Tick(step)
	for now, calm := -warmUp, 0; now < tr.length+afterwards; now += step {
		<-tick
		for ; next < now.Seconds(); next += tr.random.ExpFloat64() / (tr.rate * float64(tr.instances)) {
			tr.call(now)
		}
		if now%(2*step) != 0 {
			continue
		}
		if calm++; tr.survey(now) > 0 || now < tr.length {
			calm = 0
		}
		if calm > 300 { // every circuit has been closed for a window, which outlasts any ramp
			break
		}
	}
	return tr.result
}

func (tr *trial) call(now time.Duration) {
	instance, share, made := tr.random.IntN(tr.instances), 0.01, false
	during := now >= 0 && now < tr.length
	if during {
		share = tr.failing(instance)
	}
	doomed := tr.random.Float64() < share
	tr.guards[instance].call(func() error {
		if made = true; tr.guards[instance].halfOpen() {
			tr.probes++
		}
		if doomed {
			return errDown
		}
		return nil
	})
	switch {
	case made && doomed && during:
		tr.wasted++
	case !made && !doomed:
		tr.spurned++
		tr.toRecover = max(0, (now - tr.length).Seconds())
	}
}

// survey returns how many instances are not closed.
func (tr *trial) survey(now time.Duration) (open int) {
	for i, g := range tr.guards {
		before := tr.tripped[i]
		if tr.tripped[i] = !g.closed(); tr.tripped[i] {
			open++
		}
		if tr.tripped[i] && !before && i > 0 {
			tr.trips += 1 / float64(tr.instances-1)
		}
	}
	if 2*open > tr.instances && math.IsNaN(tr.toTrip) {
		tr.toTrip = now.Seconds()
	}
	return open
}
