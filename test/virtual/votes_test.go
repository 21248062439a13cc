package virtual

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/simulate"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

func TestOneSickInstanceAmongQuietOnesStopsAlone(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		quiet, sick := f.join("quiet", 9, policy), f.join("sick", 1, policy)
		each(quiet, nil)
		for _, silence := range []time.Duration{31 * time.Second, 40 * time.Minute} {
			time.Sleep(silence)
			every(100*time.Millisecond, 10*time.Second, func() { each(sick, errDown) })
			each(sick, errDown) // it takes any probe that is due
			Equal(f, "the sick instance", testfleet.Reason(sick[0].Return(errDown)), client.ReasonLocalOpen)
			Equal(f, "healthy calls refused", each(quiet, nil), 0)
			Equal(f, "history", f.Causes("dep"), "")
			Contains(f, f.Peek("dep").Summary, "1 of 10 instances has stopped calling: sick0")
		}
	})
}

func TestABoxThatCrashesInALoopIsOneVote(t *testing.T) {
	for _, healthyOnesCall := range []bool{true, false} {
		inBothModes(t, func(f fleet, policy client.Policy) {
			healthy, refused := f.join("healthy", 3, policy), 0
			time.Sleep(time.Minute)
			for life := range 40 {
				box := f.join(fmt.Sprint("box", life, "-"), 1, policy)
				for range 10 {
					each(box, errDown)
				}
				time.Sleep(300 * time.Millisecond)
				if box[0].Crash(); healthyOnesCall {
					refused += each(healthy, nil)
				}
			}
			Equal(f, "healthy calls refused", refused+each(healthy, nil), 0)
			Equal(f, "history", f.Causes("dep"), "")
		})
	}
}

func TestJobsThatNeverCallDoNotKeepTheCircuitClosed(t *testing.T) {
	for _, lifetime := range []time.Duration{0, 10 * time.Second} {
		inBothModes(t, func(f fleet, policy client.Policy) {
			callers, jobs := f.join("caller", 3, policy), 0
			var running sync.WaitGroup
			defer running.Wait()
			startJob := func() {
				jobs++
				job := f.Join(fmt.Sprint("job", jobs), client.Policy{})
				running.Go(func() { time.Sleep(10*time.Millisecond + lifetime); job.Exit() })
			}
			every(500*time.Millisecond, 20*time.Second, startJob)
			atMost(f, "time to open", f.timeUntilOpen(500*time.Millisecond, func() {
				startJob()
				for range 10 {
					each(callers, errDown)
				}
			}), 6*time.Second)
		})
	}
}

func TestInstancesThatHaveLeftDelayNothing(t *testing.T) {
	for name, leave := range map[string]func(*simulate.Instance){"closed": (*simulate.Instance).Exit, "killed": (*simulate.Instance).Crash} {
		for _, n := range []int{1, 4} {
			t.Run(fmt.Sprint(n, " ", name), func(t *testing.T) {
				onFleet(t, func(f fleet) {
					old := f.join("old", n, windowed)
					every(200*time.Millisecond, 30*time.Second, func() { each(old, nil) })
					for _, pod := range old {
						leave(pod)
					}
					pods := f.join("new", n, windowed)
					every(200*time.Millisecond, 3*time.Second, func() { each(pods, nil) })
					// The new pods' own circuits open after 9 s, and the pooled failures would reach half after 14 s.
					atMost(f, "time to open", f.timeUntilOpen(200*time.Millisecond, func() { each(pods, errDown) }), 15*time.Second)
				})
			})
		}
	}
}

func TestOneCallProcessesOpenTheCircuitTogether(t *testing.T) {
	onFleet(t, func(f fleet) {
		for i := range 6 {
			job := f.Join(fmt.Sprint("job", i), client.Policy{MinCalls: 5})
			Equal(f, fmt.Sprint("call ", i, " is refused"), testfleet.Reason(job.Return(errDown)) != "", i == 5)
			job.Exit()
		}
		Equal(f, "state", f.Peek("dep").State, state.Open)
	})
}

func TestCallsThatHaveOnlyJustStartedDoNotHoldBackARate(t *testing.T) {
	const policy = `{"failure_percent":100,"min_calls":5}`
	for name, start := range map[string]func(fleet) func() func(){
		"client": func(f fleet) func() func() {
			only := f.join("web", 1, client.Policy{FailurePercent: 100, MinCalls: 5})[0]
			return func() func() {
				permit, _ := only.Allow(f.Context())
				return func() { permit.Done(errDown) }
			}
		},
		"REST": func(f fleet) func() func() {
			return func() func() {
				p := testfleet.Do[protocol.Permit](f.Service, "POST", "/v1/breakers/dep/permits", `{"policy":`+policy+`}`)
				return func() { f.Change("POST", "dep/outcomes", `{"outcome":"failure","permit":"`+p.Permit+`"}`) }
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(f fleet) {
				call := start(f)
				var running sync.WaitGroup
				defer running.Wait()
				f.timeUntilOpen(20*time.Millisecond, func() {
					fail := call()
					running.Go(func() { time.Sleep(200 * time.Millisecond); fail() })
				})
				// A client reports every 100 ms, in which five more fail.
				atMost(f, "failures at the trip", f.Peek("dep").Trip.Failures, 10)
			})
		})
	}
}

func TestQuickFailuresAmongSlowHealthyCallsOpenNothing(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		refused := 0
		traffic := simulate.Traffic{
			Guards: guards(f.join("web", 4, policy)), Rate: func(time.Duration) float64 { return 50 }, Refused: func(simulate.Call) { refused++ },
			Serve: func(call simulate.Call) simulate.Fate {
				if call.Luck < 0.05 {
					return simulate.Failing(call, 1)
				}
				return simulate.Fate{Takes: 6 * time.Second}
			},
		}
		traffic.Run(0, func(at time.Duration) bool { return at > 12*time.Second })
		Equal(f, "calls refused", refused, 0)
	})
}

func TestASickInstanceCannotTakeEveryProbeFromQuietOnes(t *testing.T) {
	for _, crashes := range []bool{false, true} {
		onFleet(t, func(f fleet) {
			quiet, sick, lives := f.join("quiet", 3, windowed), f.join("sick", 1, client.Policy{}), 0
			f.timeUntilOpen(10*time.Millisecond, func() { each(slices.Concat(quiet, sick), errDown) })
			every(time.Second, 5*time.Minute, func() {
				if each(sick, errDown) == 0 && crashes {
					lives++
					time.Sleep(10 * time.Millisecond) // the probe is reported
					sick[0].Crash()
					sick = f.join(fmt.Sprint("life", lives, "-"), 1, windowed)
				}
			})
			Equal(f, "healthy calls refused", each(quiet[:1], nil), 0)
			time.Sleep(10 * time.Millisecond) // the probe is reported
			Equal(f, "state", f.Peek("dep").State, state.Closed)
		})
	}
}

func TestInstancesThatFailedLongAgoAndHaveBeenIdleHaveNoVote(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		once, healthy := f.join("once", 2, policy), f.join("healthy", 3, policy)
		every(100*time.Millisecond, 4*time.Second, func() { each(healthy, nil); each(once, errDown) })
		every(2*time.Second, time.Minute, func() { each(healthy, nil) })
		every(3*time.Second, time.Minute, func() { Equal(f, "calls refused", each(healthy[:1], nil), 0) })
		Equal(f, "history", f.Causes("dep"), "")
	})
}

func TestRetryAfterIsObeyedEvenFromAnInstanceWhoseLastProbeFailed(t *testing.T) {
	onFleet(t, func(f fleet) {
		all := f.join("web", 2, client.Policy{Cooldown: time.Second, Backoff: client.Off})
		f.timeUntilOpen(10*time.Millisecond, func() { each(all, errDown) })
		probes := 0
		every(500*time.Millisecond, time.Minute, func() { probes += 1 - each(all[:1], askedToWait{errDown}) })
		atMost(f, "probes, each told to wait 20 s", probes, 3)
	})
}

func TestFiftyClientsSendExactlyOneProbe(t *testing.T) {
	onFleet(t, func(f fleet) {
		all := f.join("web", 50, client.Policy{Ramp: client.Off})
		each(all, errDown)
		time.Sleep(40 * time.Second)
		var callers sync.WaitGroup
		var permits [150]*client.Permit
		for i := range permits {
			callers.Go(func() {
				if permit, err := all[i%50].Allow(f.Context()); err == nil {
					permits[i] = permit
				}
			})
		}
		callers.Wait()
		probes := slices.DeleteFunc(permits[:], func(p *client.Permit) bool { return p == nil })
		Equal(f, "probes", len(probes), 1)
		probes[0].Done(nil)
		time.Sleep(10 * time.Millisecond)
		Equal(f, "calls refused afterwards", each(all, nil), 0)
		Equal(f, "history", f.Causes("dep"), "failure_percent cooldown_ended probe_succeeded")
	})
}

// churn is a fleet whose members come and go, while the healthy callers stay a majority.
type churn struct {
	fleet
	random               *rand.Rand
	policy               client.Policy
	healthy, quiet, sick []*simulate.Instance
	joined               int
}

func (c *churn) add(to *[]*simulate.Instance) {
	c.joined++
	*to = append(*to, c.Join(fmt.Sprint("i", c.joined), c.policy))
}

func (c *churn) drop(from *[]*simulate.Instance) {
	i := c.random.IntN(len(*from))
	[]func(){(*from)[i].Exit, (*from)[i].Crash}[c.random.IntN(2)]()
	*from = slices.Delete(*from, i, i+1)
}

func (c *churn) change() {
	lead := len(c.healthy) - len(c.quiet) - len(c.sick)
	others := []*[]*simulate.Instance{&c.quiet, &c.sick, &c.sick}[c.random.IntN(3)]
	switch move := c.random.IntN(8); {
	case move == 0 && len(c.healthy) < 8:
		c.add(&c.healthy)
	case move == 1 && lead > 1 && len(c.healthy) > 2:
		c.drop(&c.healthy)
	case move <= 4 && lead > 1:
		c.add(others)
	case move <= 6 && len(*others) > 0:
		c.drop(others)
	}
}

func TestAHealthyMajorityIsNeverRefusedAndATotalOutageOpensTheFleet(t *testing.T) {
	forEachSeed(t, func(f fleet, seed uint64) {
		c := &churn{fleet: f, random: rand.New(rand.NewPCG(9, seed)), policy: []client.Policy{windowed, adaptive}[seed%2]}
		for range 2 + c.random.IntN(5) {
			c.add(&c.healthy)
		}
		time.Sleep(50 * time.Millisecond) // they connect
		every(400*time.Millisecond, 80*time.Second, func() {
			c.change()
			for range c.random.IntN(30) {
				each(c.sick, errDown)
			}
			if each(c.healthy, nil) > 0 {
				f.Fatalf("a healthy call was refused, with %d healthy, %d quiet and %d sick: %s", len(c.healthy), len(c.quiet), len(c.sick), f.Peek("dep").Summary)
			}
		})
		Equal(f, "history", strings.TrimSpace(f.Causes("dep")), "")
		atMost(f, "time to open", f.timeUntilOpen(400*time.Millisecond, func() {
			c.change()
			each(slices.Concat(c.healthy, c.sick), errDown)
		}), 30*time.Second)
	})
}
