package test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

const (
	// The design allows a call 250 ms; the rest is for the scheduler.
	longestWait     = 300 * time.Millisecond
	longestRecovery = 5 * time.Second
)

// bystanders are breakers that a fault finds in each state.
var bystanders = []string{"open", "half", "forced", "late"}

// The policies of the two modes. Naming a window chooses window mode.
var adaptive, windowed = client.Policy{}, client.Policy{Window: 30 * time.Second}

// rig is two replicas and a fleet under load. Each client calls "dep", which is healthy, and "dead",
// which fails and is probed often, so calls do go remote. It calls an adaptive twin of each, too.
type rig struct {
	*testing.T
	replicas []*replica
	fleet    []*Instance

	stopLoad           func()
	healthy, disturbed atomic.Int64
	// revived makes "adaptive-dead" work again.
	revived atomic.Bool
	mu      sync.Mutex
	slowest time.Duration
}

// newRig starts the rig on a store. Clients reach each replica at via(its address), if via is given.
func newRig(t *testing.T, storeURL string, via func(addr string) string) *rig {
	r := &rig{T: t}
	var fronts []Service
	for range 2 {
		started := newReplica(t, "--redis", storeURL).start()
		front := started.Service
		if via != nil {
			front.URL = "http://" + via(started.Addr)
		}
		r.replicas, fronts = append(r.replicas, started), append(fronts, front)
	}
	r.fleet = Join(4, windowed, fronts...)
	s := r.replicas[0]
	s.Trip("open", "1h")
	s.Trip("half", "1ms")
	s.Force("forced", "open", "1h")
	s.AwaitState("half", state.HalfOpen)
	r.awaitAgreement()

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	var callers sync.WaitGroup
	for _, instance := range r.fleet {
		dead := r.breaker(instance, "dead", client.Policy{MinCalls: 4, Cooldown: 100 * time.Millisecond, MaxCooldown: 100 * time.Millisecond})
		twin, deadTwin := r.breaker(instance, "adaptive", adaptive), r.breaker(instance, "adaptive-dead", adaptive)
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if r.call(instance.Breaker, nil) == nil && r.call(twin, nil) == nil {
					r.healthy.Add(1)
				} else {
					r.disturbed.Add(1)
				}
			}
		})
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				_ = r.call(dead, ErrDown)
				_ = r.call(deadTwin, map[bool]error{false: ErrDown}[r.revived.Load()])
			}
		})
	}
	r.stopLoad = func() { cancel(); callers.Wait() }
	t.Cleanup(r.stopLoad)
	s.AwaitState("adaptive-dead", state.Open)
	r.load(100 + random(0).Int64N(200))
	return r
}

func (r *rig) breaker(instance *Instance, name string, policy client.Policy) *client.Breaker {
	b, err := instance.Client.Breaker(name, client.WithPolicy(policy))
	Must(r, err)
	return b
}

// call makes a call that returns result, and notes how long the breaker held it up.
func (r *rig) call(b *client.Breaker, result error) error {
	began := time.Now()
	err := b.Do(context.Background(), func(context.Context) error { return result })
	took := time.Since(began)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.slowest = max(r.slowest, took)
	return err
}

// load waits until so many more healthy calls have gone through. The fleet makes about 400 a second.
func (r *rig) load(calls int64) {
	r.Helper()
	target := r.healthy.Load() + calls
	Eventually(r, "healthy calls go through", func() bool { return r.healthy.Load() >= target })
}

// rideOut waits until every client is disconnected, and shows that a local circuit then guards a new failure.
func (r *rig) rideOut() {
	r.Helper()
	for _, instance := range r.fleet {
		instance.AwaitConnected(false)
		for name, policy := range map[string]client.Policy{"during": windowed, "adaptive-during": adaptive} {
			b := r.breaker(instance, name, policy)
			Eventually(r, "a local circuit opens", func() bool { return Reason(r.call(b, ErrDown)) != "" })
		}
		// Its local circuit is half-open for a moment at each probe.
		Eventually(r, "an adaptive breaker whose dependency is dead is open", func() bool {
			now := stateOf(instance, "adaptive-dead")
			Equal(r, "whether it has closed", now == state.Closed, false)
			return now == state.Open
		})
		Equal(r, "a forced breaker", stateOf(instance, "forced"), state.Open)
		Eventually(r, "the client says why", func() bool { return strings.Contains(instance.Log.String(), "disconnected from breakerd") })
	}
	// Long enough, in the long set, for every backoff to reach its cap.
	r.load(int64(size(100, 3000)))
}

// moveOn changes the bystanders, so that a store that goes back in time contradicts the clients.
func (r *rig) moveOn() {
	r.Helper()
	s := r.replicas[0]
	s.Change("POST", "open/reset", "")
	s.Force("half", "closed", "1h")
	s.Force("late", "open", "1h")
	r.awaitAgreement()
}

func stateOf(instance *Instance, name string) state.State {
	b, _ := instance.Client.Breaker(name)
	return state.State(b.State())
}

// awaitAgreement waits until every client is connected and acts on the stored state.
func (r *rig) awaitAgreement() {
	r.Helper()
	for _, name := range bystanders {
		Eventually(r, "every client has the stored state of "+name, func() bool {
			stored := r.replicas[0].Peek(name).State
			if stored == "" {
				if status, _ := r.replicas[0].Try("GET", "/v1/breakers/"+name, ""); status == 404 {
					stored = state.Closed
				}
			}
			for _, instance := range r.fleet {
				if !instance.Client.Status().Connected || stateOf(instance, name) != stored {
					return false
				}
			}
			return true
		})
	}
}

// finish is called as soon as the store answers again, and checks the promises.
func (r *rig) finish() {
	r.Helper()
	r.converge()
	r.tripAgain()
}

func (r *rig) converge() {
	r.Helper()
	healed := time.Now()
	Eventually(r, "an override is taken", func() bool {
		status, _ := r.replicas[0].Try("PUT", "/v1/breakers/canary/override?create=true", `{"state":"open","reason":"test"}`)
		return status == 200
	})
	for _, instance := range r.fleet {
		Eventually(r, "the override arrives", func() bool { return stateOf(instance, "canary") == state.Open })
	}
	r.awaitAgreement()
	recovery := time.Since(healed)
	r.revived.Store(true)
	for _, instance := range r.fleet {
		Eventually(r, "an adaptive breaker closes", func() bool { return stateOf(instance, "adaptive-dead") == state.Closed })
	}
	r.load(100)
	r.stopLoad()
	r.Logf("%d healthy calls; slowest call %s; converged in %s", r.healthy.Load(), r.slowest.Round(time.Millisecond), recovery.Round(time.Millisecond))
	Equal(r, "healthy calls that were refused or failed", r.disturbed.Load(), 0)
	if *long && (r.slowest > longestWait || recovery > longestRecovery) {
		r.Errorf("the limits are %s for a call and %s to converge", longestWait, longestRecovery)
	}
}

// tripAgain uses the count rule, which need not wait for the healthy calls to leave the window.
func (r *rig) tripAgain() {
	r.Helper()
	for _, s := range r.replicas {
		s.AwaitReady()
	}
	Eventually(r, "the fleet's circuit opens again", func() bool {
		r.replicas[0].Try("PATCH", "/v1/breakers/dep/policy?create=true", `{"failure_count":4}`)
		for _, instance := range r.fleet {
			_ = instance.Return(ErrDown)
		}
		return r.replicas[1].Peek("dep").State == state.Open
	})
	Eventually(r, "the fleet's adaptive circuit opens", func() bool {
		for _, instance := range r.fleet {
			_ = r.call(r.breaker(instance, "adaptive", adaptive), ErrDown)
		}
		return r.replicas[1].Peek("adaptive").State == state.Open
	})
}

// stored returns the states of the bystanders, in order.
func (r *rig) stored() string {
	var states []state.State
	for _, name := range bystanders {
		states = append(states, cmp.Or(r.replicas[0].Peek(name).State, state.Closed))
	}
	return fmt.Sprint(states)
}

func names(list protocol.List) (all []string) {
	for _, b := range list.Breakers {
		all = append(all, b.Name)
	}
	return all
}
