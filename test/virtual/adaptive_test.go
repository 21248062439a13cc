package virtual

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/simulate"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

type dependency = func(simulate.Call) simulate.Fate

func healthy(call simulate.Call) simulate.Fate { return simulate.Failing(call, simulate.Background) }

// trouble is one messy incident, for a fleet that usually makes so many calls a second.
type trouble struct {
	serve func(demand float64) dependency
	// retries triples the demand. steady says that the fault never lets up, so the circuit should not keep closing.
	retries, steady bool
}

func whatever(serve dependency) func(float64) dependency {
	return func(float64) dependency { return serve }
}

const troubleLength = 30 * time.Second

var troubles = map[string]trouble{
	"comes and goes": {serve: whatever(func(call simulate.Call) simulate.Fate {
		return simulate.Failing(call, float64(call.At/(4*time.Second)%2))
	})},
	"outage with retries":   {retries: true, steady: true, serve: whatever(func(call simulate.Call) simulate.Fate { return simulate.Failing(call, 1) })},
	"overload with retries": {retries: true, steady: true, serve: func(demand float64) dependency { return simulate.Shedding(demand / 2) }},
	"collapse":              {steady: true, serve: func(demand float64) dependency { return simulate.Collapsing(max(5, demand*0.3)) }},
	"slow timeouts":         {steady: true, serve: whatever(func(simulate.Call) simulate.Fate { return simulate.TimingOut(8 * time.Second) })},
	"slow successes": {serve: whatever(func(call simulate.Call) simulate.Fate {
		return simulate.Fate{Takes: time.Duration(call.Luck * float64(5*time.Second))}
	})},
	"returns slowly": {serve: whatever(func(call simulate.Call) simulate.Fate {
		return simulate.Failing(call, 1-float64(call.At)/float64(troubleLength))
	})},
}

// course is what a fleet did during some traffic.
type course struct {
	closings, failed, refused int
	lastRefusal               time.Duration
}

func (f fleet) run(instances []*simulate.Instance, seed uint64, demand float64, length time.Duration, serve dependency) (c course) {
	traffic := simulate.Traffic{
		Guards: guards(instances), Seed: seed, Rate: func(time.Duration) float64 { return demand / float64(len(instances)) },
		Refused: func(call simulate.Call) { c.refused, c.lastRefusal = c.refused+1, call.At },
		Serve: func(call simulate.Call) simulate.Fate {
			fate := serve(call)
			if fate.Err != nil {
				c.failed++
			}
			return fate
		},
	}
	was := instances[0].State()
	traffic.Run(0, func(at time.Duration) bool {
		is := instances[0].State()
		if is == client.Closed && was != client.Closed {
			c.closings++
		}
		was = is
		return at > length
	})
	return c
}

func TestAdaptiveModeNeverSticksOrFlapsThroughMessyIncidents(t *testing.T) {
	forEachSeed(t, func(f fleet, seed uint64) {
		random := rand.New(rand.NewPCG(10, seed))
		instances, demand := f.join("web", 2+random.IntN(4), adaptive), float64(int(10)<<random.IntN(4))
		if seed%2 == 1 {
			f.SlowReports()
		}
		f.run(instances, seed, demand, 5*time.Second, healthy)
		names := slices.Sorted(maps.Keys(troubles))
		for range 3 {
			name := names[random.IntN(len(names))]
			in, offered := troubles[name], demand
			if in.retries {
				offered *= 3
			}
			c := f.run(instances, random.Uint64(), offered, troubleLength, in.serve(demand))
			f.Logf("%d instances, %g calls a second, %s: %+v", len(instances), demand, name, c)
			if in.steady {
				atMost(f, name+": closings", c.closings, 2)
				atMost(f, name+": share of the calls that failed", float64(c.failed)/(offered*troubleLength.Seconds()), 0.5)
			}
			atMost(f, name+": closings", c.closings, 6)
		}
		atMost(f, "time to the last refusal", f.run(instances, seed, demand, 45*time.Second, healthy).lastRefusal, 35*time.Second)
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}

func TestAdaptiveModeRefusesNothingWhileAThirdOfTheCallsFail(t *testing.T) {
	onFleet(t, func(f fleet) {
		c := f.run(f.join("web", 3, adaptive), 1, 30, time.Minute, func(call simulate.Call) simulate.Fate { return simulate.Failing(call, 0.3) })
		Equal(f, "calls refused", c.refused, 0)
	})
}

func TestHealthyInstancesKeepCallingBesideASickMajority(t *testing.T) {
	onFleet(t, func(f fleet) {
		sick, well, refused := f.join("sick", 4, adaptive), f.join("well", 2, adaptive), 0
		every(100*time.Millisecond, 2*time.Second, func() { each(slices.Concat(sick, well), nil) })
		every(100*time.Millisecond, 20*time.Second, func() {
			each(sick, errDown)
			refused += each(well, nil)
		})
		atMost(f, "healthy calls refused, of 400", refused, 40)
		for i, instance := range sick {
			each(sick[i:i+1], errDown) // its cooldown may have just ended, and this is then the probe
			Equal(f, "a sick instance", instance.State(), client.Open)
		}
	})
}

func TestASickMajorityOfQuietInstancesDoesNotLimitTheFleet(t *testing.T) {
	onFleet(t, func(f fleet) {
		instances := f.join("web", 150, adaptive)
		f.run(instances, 1, 30, 20*time.Second, healthy)
		f.run(instances, 2, 30, 20*time.Second, func(call simulate.Call) simulate.Fate {
			if call.Instance < 100 {
				return simulate.Failing(call, 1)
			}
			return healthy(call)
		})
		Equal(f, "changes of state", f.Causes("dep"), "")
	})
}

func TestAnInstanceThatSucceedsInAnOutageKeepsCalling(t *testing.T) {
	onFleet(t, func(f fleet) {
		sick, well := f.join("sick", 8, adaptive), f.join("well", 1, adaptive)
		each(slices.Concat(sick, well), nil)
		f.timeUntilOpen(time.Second, func() { each(sick, errDown) })
		for each(well, nil) > 0 {
			time.Sleep(time.Second)
		}
		every(0, 40*time.Second, func() {
			every(time.Second, 5*time.Second, func() { each(sick, errDown) })
			Equal(f, "healthy calls refused", each(well, nil), 0)
		})
	})
}

func TestALargeFleetAtTheSlowestPaceDoesNotStampedeAndIsSoonBackFromAnOutage(t *testing.T) {
	onFleet(t, func(f fleet) {
		const demand = 2000
		instances := f.join("web", 400, adaptive)
		f.SlowReports()
		f.run(instances, 1, demand, 5*time.Second, healthy)
		var reports [50]atomic.Int64
		began := time.Now()
		f.Intercept(func(replica http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				reports[min(time.Since(began)/(250*time.Millisecond), 49)].Add(1)
				replica.ServeHTTP(w, r)
			})
		})
		f.run(instances, 2, demand, 5*time.Second, func(call simulate.Call) simulate.Fate { return simulate.Failing(call, 1) })
		Equal(f, "state in the outage", f.Peek("dep").State, state.Open)
		for i := range 20 {
			atMost(f, "reports in a quarter of a second", reports[i].Load(), 260)
		}
		atMost(f, "time to the last refusal", f.run(instances, 3, demand, 10*time.Second, healthy).lastRefusal, 6*time.Second)
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}

func TestAFewFailuresDoNotSetBackAReturnFromAnOutage(t *testing.T) {
	onFleet(t, func(f fleet) {
		const demand = 1000
		instances := f.join("web", 4, adaptive)
		f.run(instances, 1, demand, 2*time.Second, healthy)
		f.run(instances, 2, demand, 4*time.Second, func(call simulate.Call) simulate.Fate { return simulate.Failing(call, 1) })
		calls := 0
		back := f.run(instances, 3, demand, 6*time.Second, func(call simulate.Call) simulate.Fate {
			if calls++; calls > 100 && calls%20 == 0 {
				return simulate.Failing(call, 1)
			}
			return simulate.Failing(call, 0)
		})
		atMost(f, "time to the last refusal", back.lastRefusal, 2500*time.Millisecond)
	})
}

func TestACapacityThatIsLongPastDoesNotSlowTheClimb(t *testing.T) {
	onFleet(t, func(f fleet) {
		const demand = 20_000
		instances := f.join("web", 4, adaptive)
		f.run(instances, 1, demand, 2*time.Second, healthy)
		quickest := time.Hour
		for range 2 { // a cut just before the recovery can delay one by several seconds
			f.run(instances, 2, demand, 8*time.Second, simulate.Shedding(100))
			quickest = min(quickest, f.run(instances, 3, demand, 13*time.Second, healthy).lastRefusal)
		}
		atMost(f, "time to the last refusal", quickest, 10*time.Second)
	})
}

func TestRefusalsThatTheLimitDidNotCauseDoNotKeepIt(t *testing.T) {
	onFleet(t, func(f fleet) {
		all, sequence := f.join("web", 2, adaptive), 0
		f.timeUntilOpen(100*time.Millisecond, func() { each(all, errDown) })
		every(100*time.Millisecond, 30*time.Second, func() {
			each(all, nil)
			sequence++
			f.Try("POST", "/v1/reports", fmt.Sprintf(
				`{"instance":"stuck","client":"its-probe-is-out","sequence":%d,"breakers":[{"name":"dep","refused":1,"refusals":{"half_open":1}}]}`, sequence))
		})
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}

func TestABusySickInstanceDoesNotHoldAnAdaptiveFleetOpen(t *testing.T) {
	onFleet(t, func(f fleet) {
		sick, well := f.join("sick", 1, adaptive), f.join("well", 2, adaptive)
		// The sick one makes 200 calls a second, and the others 5 between them.
		call := func(result error) {
			for i := range well {
				each(well[i:i+1], result)
				every(5*time.Millisecond, 200*time.Millisecond, func() { each(sick, errDown) })
			}
		}
		every(0, 10*time.Second, func() { call(errDown) })
		Equal(f, "state in the outage", f.Peek("dep").State, state.Open)
		for began := time.Now(); f.Peek("dep").State != state.Closed; call(nil) {
			atMost(f, "time to close", time.Since(began), 15*time.Second)
		}
	})
}

func TestIgnoredCallsDoNotDelayACut(t *testing.T) {
	onFleet(t, func(f fleet) {
		f.callOverREST("success")
		atMost(f, "time to open", f.timeUntilOpen(100*time.Millisecond, func() {
			for _, outcome := range []string{"ignored", "failure", "ignored"} {
				f.callOverREST(outcome)
			}
		}), 3*time.Second)
	})
}

type askedToWait struct{ error }

func (askedToWait) RetryAfter() time.Duration { return 20 * time.Second }

func TestRetryAfterPausesTheTrickleAndShadowModeCallsThroughIt(t *testing.T) {
	onFleet(t, func(f fleet) {
		instances, canary := f.join("web", 2, adaptive), f.join("canary", 1, client.Policy{Adaptive: true, Shadow: true})
		f.timeUntilOpen(20*time.Millisecond, func() { each(instances, askedToWait{errDown}) })
		time.Sleep(time.Second)
		every(200*time.Millisecond, 15*time.Second, func() {
			Equal(f, "calls refused", each(instances, nil), 2)
			Equal(f, "the canary's calls refused", each(canary, nil), 0)
		})
		every(200*time.Millisecond, 40*time.Second, func() { each(instances, nil) })
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}

func TestABreakerRecoversAfterItsModeIsChangedWhileItIsOpen(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		instances := f.join("web", 2, policy)
		f.timeUntilOpen(20*time.Millisecond, func() { each(instances, errDown) })
		f.Change("PATCH", "dep/policy", fmt.Sprintf(`{"adaptive":%t}`, !policy.Adaptive))
		Equal(f, "state after the edit", f.Peek("dep").State, state.Open)
		every(500*time.Millisecond, time.Minute, func() { each(instances, nil) })
		Equal(f, "calls refused in the end", each(instances, nil), 0)
	})
}

// callOverREST makes one call on an adaptive breaker, and reports whether it was admitted.
func (f fleet) callOverREST(outcome string) bool {
	p := testfleet.Do[protocol.Permit](f.Service, "POST", "/v1/breakers/dep/permits", `{"policy":{"adaptive":true}}`)
	if p.Allowed {
		f.Change("POST", "dep/outcomes", `{"outcome":"`+outcome+`","permit":"`+p.Permit+`"}`)
	}
	return p.Allowed
}

func TestRESTCallersAloneTripAndRecoverAnAdaptiveBreaker(t *testing.T) {
	onFleet(t, func(f fleet) {
		admitted := 0
		every(100*time.Millisecond, 30*time.Second, func() {
			if f.callOverREST("failure") {
				admitted++
			}
		})
		atMost(f, "calls admitted, of 300", admitted, 45)
		Equal(f, "state", f.Peek("dep").State, state.Open)
		every(100*time.Millisecond, 15*time.Second, func() { f.callOverREST("success") })
		Equal(f, "history", strings.Fields(f.Causes("dep"))[0], "failure_percent")
		Equal(f, "state", f.Peek("dep").State, state.Closed)
	})
}

// A job makes its calls in a moment, so it is over before any report of its refusals can raise the share.
func TestAJobIsNotShutOutByAnOutageThatEndedWhileNobodyCalled(t *testing.T) {
	for name, others := range map[string]int{"the fleet's circuit": 0, "a local circuit": 3} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(f fleet) {
				f.join("quiet", others, adaptive)
				job := f.join("job", 1, adaptive)
				every(10*time.Millisecond, 30*time.Second, func() { each(job, errDown) })
				each(job, errDown) // in case its cooldown has just ended
				Equal(f, "the fleet's circuit is open", f.Peek("dep").State == state.Open, others == 0)
				Equal(f, "the job's state", job[0].State(), client.Open)
				run := func() (refused int) {
					time.Sleep(3 * time.Minute)
					for range 200 {
						refused += each(job, nil)
					}
					return refused
				}
				atMost(f, "calls refused in the first run, of 200", run(), 175)
				run()
				Equal(f, "calls refused in the third run", run(), 0)
			})
		})
	}
}
