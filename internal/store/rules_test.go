package store

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func (w *world) counts(instance string, counts state.Counts) {
	w.Helper()
	w.send(state.Report{Caller: state.Caller{Instance: instance}, Entry: state.Entry{
		Started: counts.Started, Successes: counts.Successes, Failures: counts.Failures, Slow: counts.Slow, Ignored: counts.Ignored,
		Refused: counts.Refused, Run: counts.Failures,
	}})
}

func (w *world) failing() string {
	b := w.get()
	return fmt.Sprint(b.MemberList().Failing)
}

// fresh deletes the breaker, so that a test can run several scenarios.
func (w *world) fresh() {
	w.send(calls("gone", 0, 0))
	_, err := w.Delete(w.ctx, Target{Name: "dep"})
	Must(w, err)
}

// emptyAndWarm runs a scenario for n instances that have only joined, and for n with healthy calls behind them.
func emptyAndWarm(w *world, n int, scenario func()) {
	for _, earlier := range []int64{0, 3} {
		w.fresh()
		w.everyone(n, func(int) (int64, int64) { return earlier, 0 })
		w.pass(5 * time.Second)
		scenario()
	}
}

func TestEachRuleOpensAtItsThresholdAndNotBefore(t *testing.T) {
	onBothServers(t, func(w *world) {
		for _, rule := range []struct {
			policy       string
			almost, last state.Counts
			cause        state.Cause
		}{
			{"probes=1", state.Counts{Failures: 19}, failure, state.ByFailurePercent},
			{"probes=1", state.Counts{Successes: 11, Failures: 10}, failure, state.ByFailurePercent},
			{"failure_count=3", state.Counts{Successes: 99, Failures: 2}, failure, state.ByFailureCount},
			{"slow_call=1s", state.Counts{Successes: 21, Slow: 10}, state.Counts{Successes: 1, Slow: 1}, state.BySlowCalls},
			{"consecutive_failures=5", state.Counts{Failures: 4, Ignored: 100, Started: 104}, failure, state.ByConsecutive},
		} {
			w.fresh()
			w.policy(rule.policy)
			w.counts("a", rule.almost)
			w.expect(state.Closed)
			w.counts("a", rule.last)
			Equal(w, "cause", w.expect(state.Open).Trip.Cause, rule.cause)
		}
	})
}

func TestARunMustLastAndOutlivesTheWindow(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("consecutive_failures=3 consecutive_for=1h")
		w.send(calls("a", 0, 5))
		w.expect(state.Closed)
		w.pass(time.Hour)
		w.counts("a", state.Counts{Refused: 1})
		w.send(calls("a", 0, 1))
		w.expect(state.Open)
	})
}

func TestFailuresLeaveTheWindow(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.send(calls("a", 0, 19))
		w.pass(30 * time.Second)
		w.send(calls("a", 0, 1))
		Equal(w, "failures", w.expect(state.Closed).Sum().Failures, 1)
	})
}

func TestRefusalsFeedNoRule(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		w.counts("a", state.Counts{Refused: 999})
		w.ask("a")
		Equal(w, "window", w.get().Sum(), state.Counts{Failures: 20, Refused: 1000})
	})
}

func TestASickMinorityDoesNotOpenTheFleet(t *testing.T) {
	onBothServers(t, func(w *world) {
		for sick, want := range map[int]string{1: "[i0]", 3: "[i0 i1 i2]"} {
			emptyAndWarm(w, 10, func() {
				w.everyone(sick, func(int) (int64, int64) { return 0, 10_000 })
				w.everyone(10, func(i int) (int64, int64) {
					if i < sick {
						return 0, 10_000
					}
					return 99, 1
				})
				w.expect(state.Closed)
				Equal(w, "failing", w.failing(), want)
			})
		}
		for _, volume := range []int64{100, 5000} {
			emptyAndWarm(w, 2, func() {
				w.send(calls("i0", 0, volume))
				w.send(calls("i1", 100, 0))
				w.expect(state.Closed)
			})
		}
	})
}

func TestTheFirstMemberBackAfterAWipeIsNoQuorum(t *testing.T) {
	onBothServers(t, func(w *world) {
		sick := calls("i0", 40, 60)
		sick.Generation = "before-the-wipe"
		w.send(sick)
		w.expect(state.Closed)
		w.everyone(3, joins)
		w.pass(3 * time.Second)
		w.send(sick)
		w.expect(state.Closed)
		w.send(calls("i1", 0, 1))
		w.expect(state.Open)
	})
}

func TestAMajorityOpensTheFleet(t *testing.T) {
	onBothServers(t, func(w *world) {
		for _, n := range []int{1, 2, 10} {
			emptyAndWarm(w, n, func() {
				w.everyone(n, func(int) (int64, int64) { return 0, 20 })
				Equal(w, "members", w.expect(state.Open).Trip.Members, int64(n))
			})
		}
	})
}

func TestOneCallWorkersOpenTheFleet(t *testing.T) {
	onBothServers(t, func(w *world) {
		for _, warm := range []int64{0, 30} {
			w.fresh()
			w.send(calls("earlier", warm, 0))
			for i := 0; i < 200 && w.send(calls(fmt.Sprint("worker", i), int64(i%5/3), int64(1-i%5/3))).State == state.Closed; {
				i++
			}
			w.expect(state.Open)
		}
	})
}

func TestALargeFleetOpensWithTheReportThatMakesTheQuorum(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.everyone(100, joins)
		for i := range 50 {
			Equal(w, "state", w.send(calls(fmt.Sprint("i", i), 0, 20)).State, state.Closed)
		}
		Equal(w, "state", w.send(calls("i50", 0, 20)).State, state.Open)
	})
}

func TestRealTrafficThatMustNotTrip(t *testing.T) {
	onBothServers(t, func(w *world) {
		random := rand.New(rand.NewPCG(1, 2))
		// 500 instances start together at one call a second, 10% failing.
		for range 3 {
			w.everyone(500, func(int) (int64, int64) {
				failed := int64(random.IntN(10) / 9)
				return 1 - failed, failed
			})
			w.pass(time.Second)
		}
		w.expect(state.Closed)

		// Healthy calls take a minute, and 2% fail at once.
		w.fresh()
		for range 20 {
			for i := range 5 {
				w.counts(fmt.Sprint("i", i), state.Counts{Started: 50, Failures: 1})
			}
			w.pass(3 * time.Second)
		}
		w.expect(state.Closed)

		// 300 instances share 20 calls a second, and a third of them lose the network.
		w.fresh()
		w.policy("failure_percent=30")
		w.everyone(300, joins)
		for range 60 {
			var reports []state.Report
			for range 20 {
				i := random.Int64N(300)
				reports = append(reports, calls(fmt.Sprint("i", i), min(1, i/100), 1-min(1, i/100)))
			}
			w.send(reports...)
			w.pass(time.Second)
		}
		Equal(w, "events, which are the deletion and the policy", len(w.expect(state.Closed).History), 2)
	})
}

func TestMembersPastTheLimitAreOnlyPooled(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.opts.MaxMembers = 3
		for i := range 5 {
			w.send(calls(fmt.Sprint("i", i), 1, 0), from(fmt.Sprint("client", i), calls("web", 1, 0)))
		}
		b := w.get()
		Equal(w, "members", len(b.Members), 3)
		Equal(w, "successes", b.Sum().Successes, 10)
	})
}
