package store

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestAnUnreportedProbeFreesItsSlotAfterOneLease(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		w.endCooldown()
		w.probe("a")
		w.pass(10*time.Second - time.Millisecond)
		_, decision := w.ask("b")
		Equal(w, "reason", decision.Reason, state.RefusedProbing)
		w.pass(time.Millisecond)
		w.settle(w.probe("b"), success)
		w.expect(state.Closed)
	})
}

func TestAProbeSlowerThanItsLeaseStillCounts(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		w.endCooldown()
		first := w.probe("a")
		for range 5 {
			w.pass(11 * time.Second)
			w.probe("a")
		}
		w.settle(first, success)
		w.expect(state.Closed)
	})
}

func TestAnIgnoredProbeFreesItsSlotAtOnce(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		w.endCooldown()
		w.settle(w.probe("a"), state.Counts{Ignored: 1})
		w.settle(w.probe("a"), success)
		w.expect(state.Closed)
	})
}

func TestOutcomesFromBeforeTheTripAreStale(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("cooldown=1s")
		good, bad := calls("a", 1, 0), calls("a", 0, 1)
		good.Generation = w.get().Generation
		bad.Generation = good.Generation
		w.trip()
		w.endCooldown()
		w.send(good, bad)
		Equal(w, "window", w.expect(state.HalfOpen).Sum(), state.Counts{Failures: 20, Stale: 2})
		w.settle(w.probe("a"), success)
		w.send(good, bad)
		Equal(w, "window", w.expect(state.Closed).Sum(), state.Counts{Stale: 2})
	})
}

func TestOneFailedProbeReopensAnEmptyWindow(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("cooldown=1m")
		w.trip()
		for range 2 {
			w.endCooldown()
			w.settle(w.probe("a"), failure)
			Equal(w, "calls", w.expect(state.Open).Sum().Finished(), 0)
		}
	})
}

func TestCooldownsBackOffToTheCapAndResetAfterAHealthySpell(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("cooldown=1s")
		drawn := map[int64]bool{}
		expectCooldown := func(base int64) {
			w.Helper()
			b := w.expect(state.Open)
			wait := b.EndsAt - b.Now
			if drawn[wait] = true; wait < base*8/10 || wait > min(base*12/10, 60_000) {
				w.Fatalf("a cooldown of %d ms around a base of %d", wait, base)
			}
		}
		w.trip()
		for i, base := 0, int64(1000); i < 200; i, base = i+1, min(2*base, 60_000) {
			expectCooldown(base)
			w.endCooldown()
			w.settle(w.probe("a"), failure)
		}
		Equal(w, "cooldowns vary", len(drawn) > 100, true)
		for _, healthy := range []struct {
			spell time.Duration
			base  int64
		}{{time.Second, 60_000}, {time.Minute, 1000}} {
			w.endCooldown()
			w.settle(w.probe("a"), success)
			w.pass(healthy.spell)
			w.trip()
			expectCooldown(healthy.base)
		}
	})
}

func TestRetryAfterIsAFloorOnTheCooldownWithinTheCap(t *testing.T) {
	onBothServers(t, func(w *world) {
		for retryAfter, want := range map[int64]int64{5000: 5000, 1e10: 60_000} {
			w.fresh()
			w.policy("cooldown=1s")
			report := calls("a", 0, 20)
			report.RetryAfter = retryAfter
			Equal(w, "cooldown", w.send(report).Left, want)
		}
	})
}

func TestTheRampLetsAWeakDependencyRecover(t *testing.T) {
	onBothServers(t, func(w *world) {
		const demand = 1000
		w.send(calls("a", 0, demand))
		w.endCooldown()
		w.settle(w.probe("a"), success)
		var before int64
		for second := range int64(21) {
			view := w.get().View
			admitted := int64(math.Round(demand * state.RampShare(view.Ramp, view.RampLeft)))
			if admitted <= before || second == 0 && admitted != demand/10 {
				w.Fatalf("second %d admitted %d after %d", second, admitted, before)
			}
			// Overloaded, it fails everything.
			if capacity := demand/5 + demand*8/100*second; admitted > capacity {
				w.send(calls("a", 0, admitted))
			} else {
				w.send(calls("a", admitted, 0))
			}
			w.expect(state.Closed)
			before = admitted
			w.pass(time.Second)
		}
		Equal(w, "admitted in the end", before, demand)
	})
}

func TestTheRampIsNoLongerThanTheOutageAndSkippedWhenQuiet(t *testing.T) {
	onBothServers(t, func(w *world) {
		for refused, want := range map[int64]int64{50: 5000, 49: 0} {
			w.fresh()
			w.policy("cooldown=5s jitter_percent=0")
			w.trip()
			w.counts("a", state.Counts{Refused: refused})
			w.endCooldown()
			w.settle(w.probe("a"), success)
			Equal(w, "ramp", w.get().Ramp, want)
		}
	})
}

// A crash loop makes no difference here, because the instance's name survives it.
func TestASickInstanceThatAsksFirstCannotBlockRecovery(t *testing.T) {
	onBothServers(t, func(w *world) {
		for _, reportsItsProbe := range []bool{true, false} {
			for _, n := range []int{2, 5} {
				emptyAndWarm(w, n, func() {
					w.everyone(n, func(int) (int64, int64) { return 0, 20 })
					healsAt := w.now.Load() + (10 * time.Minute).Milliseconds()
					for w.get().State != state.Closed {
						if w.now.Load() > healsAt+(3*time.Minute).Milliseconds() {
							w.Fatal("the circuit is still not closed")
						}
						w.everyone(n, joins)
						w.endCooldown()
						for i := range n {
							if lease, _ := w.ask(fmt.Sprint("i", i)); lease == "" || i == 0 && !reportsItsProbe {
								continue
							} else if i == 0 || w.now.Load() < healsAt {
								w.settle(lease, failure)
							} else {
								w.settle(lease, success)
							}
							break
						}
						w.pass(11 * time.Second)
					}
					w.send(calls("i0", 0, 1000))
					w.expect(state.Closed)
				})
			}
		}
	})
}

func TestAnInstanceThatWasFailingAloneWaitsButNotForEver(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.send(calls("healthy", 0, 0), calls("sick", 0, 30))
		w.send(calls("healthy", 1, 0))
		w.send(calls("healthy", 0, 30))
		w.endCooldown()
		_, decision := w.ask("sick")
		Equal(w, "reason", decision.Reason, state.RefusedProbing)
		w.pass(15 * time.Second)
		w.probe("sick")
	})
}

func TestABoxThatCrashesWithItsProbeLeavesTheNextToOthers(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.send(group("web", 3, calls("", 0, 20))...)
		w.endCooldown()
		probes := func(client string) int64 {
			r := from(client, about("dep"))
			w.sequence++
			r.Sequence, r.Wants = w.sequence, []state.Want{{Priority: state.Normal, Costs: []int64{1}}}
			return w.Report(w.ctx, []state.Report{r}, 0)[0].Grant.Permits[0].Count
		}
		Equal(w, "probes for the box", probes("first-life"), 1)
		crash := from("first-life", about("dep"))
		crash.Left = true
		w.send(crash)
		w.pass(10 * time.Second)
		Equal(w, "probes for the box in its next life", probes("second-life"), 0)
		Equal(w, "probes for another", probes("client-web0"), 1)
	})
}
