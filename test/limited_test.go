package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// provider is a dependency that notes when each call arrives, and sheds those above its capacity.
type provider struct {
	mu sync.Mutex
	// capacity is in calls a second. At 0 there is no limit.
	capacity, tokens float64
	arrivals         []time.Time
	// slowest is the longest that the breaker has held up a call.
	slowest time.Duration
}

var errShed = errors.New("the dependency is overloaded")

func (p *provider) serve(context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if n := len(p.arrivals); n > 0 {
		p.tokens = min(p.capacity/4, p.tokens+p.capacity*now.Sub(p.arrivals[n-1]).Seconds())
	}
	p.arrivals = append(p.arrivals, now)
	if p.capacity > 0 && p.tokens < 1 {
		return errShed
	}
	p.tokens--
	return nil
}

func (p *provider) locked(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	work()
}

// offer makes so many calls a second across the fleet, however long each takes, until the test ends.
func (p *provider) offer(t *testing.T, fleet []*Instance, name string, policy client.Policy, perSecond int) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	var calls sync.WaitGroup
	t.Cleanup(func() { cancel(); calls.Wait() })
	for _, instance := range fleet {
		b, err := instance.Client.Breaker(name, client.WithPolicy(policy))
		Must(t, err)
		calls.Go(func() {
			for tick := time.Tick(time.Second * time.Duration(len(fleet)) / time.Duration(perSecond)); ctx.Err() == nil; <-tick {
				calls.Go(func() {
					began := time.Now()
					_ = b.Do(ctx, p.serve) // the provider counts those that get through
					took := time.Since(began)
					p.locked(func() { p.slowest = max(p.slowest, took) })
				})
			}
		})
	}
}

func (p *provider) since(began time.Time) (arrivals []time.Time) {
	p.locked(func() {
		first, _ := slices.BinarySearchFunc(p.arrivals, began, time.Time.Compare)
		arrivals = slices.Clone(p.arrivals[first:])
	})
	return arrivals
}

// keepsGettingCalls waits for one call after another, for at least so long.
func (p *provider) keepsGettingCalls(t *testing.T, span time.Duration) {
	t.Helper()
	for began := time.Now(); time.Since(began) < span; {
		last := time.Now()
		Eventually(t, "another call reaches the dependency", func() bool { return len(p.since(last)) > 0 })
	}
}

func (p *provider) rateSince(began time.Time) float64 {
	return float64(len(p.since(began))) / time.Since(began).Seconds()
}

// busiest returns the most calls a second in any sliding span that ends after began.
func (p *provider) busiest(began time.Time, span time.Duration) (most int) {
	arrivals, first := p.since(began.Add(-span)), 0
	for last, at := range arrivals {
		for at.Sub(arrivals[first]) >= span {
			first++
		}
		most = max(most, int(float64(last-first+1)/span.Seconds()))
	}
	return most
}

func seconds(inQuickSet, inLongSet int) time.Duration {
	return time.Duration(size(inQuickSet, inLongSet)) * time.Second
}

func awaitAllConnected(fleet []*Instance, want bool) {
	for _, instance := range fleet {
		instance.AwaitConnected(want)
	}
}

func TestTheServiceIsLostWhileTheControllerLimitsTheFleet(t *testing.T) {
	quick(t)
	const capacity, demand = 50, 200
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			quick(t)
			s := newReplica(t, "--redis", StartRedis(t).URL()).start()
			fleet, p := Join(4, adaptive, s.Service), &provider{capacity: capacity}
			p.offer(t, fleet, "dep", adaptive, demand)
			awaitLimit := func() float64 {
				return s.Await("dep", "is held to about its capacity", func(b protocol.Breaker) bool {
					return b.State == state.HalfOpen && b.Adaptive.Limit > capacity/2 && b.Adaptive.Limit < 1.5*capacity
				}).Adaptive.Limit
			}
			awaitLimit()
			p.keepsGettingCalls(t, seconds(2, 10))
			limit := awaitLimit()

			lost := time.Now()
			s.Signal(signal)
			awaitAllConnected(fleet, false)
			p.keepsGettingCalls(t, seconds(2, 30))
			sent := p.rateSince(lost)
			if sent > 2*capacity || *long && sent < capacity/2 {
				t.Errorf("with no service, %.0f calls a second reached a dependency that takes %d", sent, capacity)
			}

			if signal == syscall.SIGSTOP {
				s.Signal(syscall.SIGCONT)
			} else {
				s.start()
			}
			back := time.Now()
			awaitAllConnected(fleet, true)
			awaitLimit()
			recovery := time.Since(back)
			p.locked(func() { p.capacity = 0 })
			for _, instance := range fleet {
				instance.AwaitState(client.Closed)
			}
			s.AwaitState("dep", state.Closed)
			p.locked(func() {
				t.Logf("held to %.0f a second, and sent %.0f with no service; slowest call %s; limited again in %s",
					limit, sent, p.slowest.Round(time.Millisecond), recovery.Round(time.Millisecond))
				if *long && (p.slowest > longestWait || recovery > longestRecovery) {
					t.Errorf("the limits are %s for a call and %s to converge", longestWait, longestRecovery)
				}
			})
		})
	}
}

func TestARateLimitHoldsThroughFaults(t *testing.T) {
	quick(t)
	const limit = 100
	url, master, standby := StartSentinel(t)
	first, second := newReplica(t, "--redis", url).start(), newReplica(t, "--redis", url).start()
	fleet := Join(4, adaptive, first.Service, second.Service)
	providers := map[string]*provider{}
	for name, wait := range map[string]time.Duration{"refusing": 0, "waiting": time.Second} {
		providers[name] = &provider{}
		providers[name].offer(t, fleet, name, client.Policy{RateLimit: fmt.Sprint(limit, "/s"), MaxWait: wait}, 2*limit)
	}
	through := func(what string, span time.Duration, fault func()) {
		began := time.Now()
		fault()
		for _, p := range providers {
			p.keepsGettingCalls(t, span/time.Duration(len(providers)))
		}
		for name, p := range providers {
			// The quick set shares the machine, whose stalls move calls from one second into the next.
			most, average := p.busiest(began, seconds(4, 1)), p.rateSince(began)
			t.Logf("%s, %s: at most %d calls in a second, and %.0f on average over %s", what, name, most, average, time.Since(began).Round(time.Second))
			if most > limit*120/100 || *long && average < limit*70/100 {
				t.Errorf("%s, %s: that is not from 70%% to 120%% of %d", what, name, limit)
			}
		}
	}

	through("no fault", seconds(2, 10), func() {})
	through("a replica's death", seconds(2, 10), first.Kill)
	through("a failover", seconds(2, 10), func() {
		master.Kill()
		Eventually(t, "the standby is promoted", func() bool { return standby.Says("ROLE", "master") })
		second.AwaitReady()
		awaitAllConnected(fleet, true)
	})
	through("no service", seconds(2, 60), func() {
		second.Kill()
		awaitAllConnected(fleet, false)
	})
	through("its return", seconds(4, 10), func() {
		first.start()
		awaitAllConnected(fleet, true)
	})
}

func TestAnAskThatWasHeldUpGetsNoPermits(t *testing.T) {
	quick(t)
	s := Start(t, server.Options{})
	s.AwaitReady()
	s.Change("PATCH", "dep/policy?create=true", `{"rate_limit":"100/s"}`)
	ask := func(sequence int, at int64) int {
		receipt := Do[wire.Receipt](s.Service, "POST", "/v1/reports", fmt.Sprintf(
			`{"instance":"web","client":"abcdefgh","sequence":%d,"at_ms":%d,"breakers":[{"name":"dep","wants":[{"priority":"normal","costs":[1]}]}]}`,
			sequence, at))
		return len(receipt.Grants[0].Permits)
	}
	Equal(t, "answers to an old ask", ask(1, time.Now().Add(-4*time.Second).UnixMilli()), 0)
	Equal(t, "answers to the next", ask(2, 0), 1)
}

func TestRefusalsAtARateLimitAreNoTrouble(t *testing.T) {
	quick(t)
	s := Start(t, server.Options{})
	s.AwaitReady()
	policy := client.Policy{RateLimit: "300/m", MaxWait: 50 * time.Millisecond}
	new(provider).offer(t, Join(2, policy, s.Service), "dep", policy, 200)
	b := s.Await("dep", "has refused many calls", func(b protocol.Breaker) bool { return b.Window.Refusals[state.RefusedQuota] > 300 })
	Equal(t, "state, health and calls lost", fmt.Sprint(b.State, " ", b.Health, " ", b.LostPercent), "closed ok 0")

	// By the time that a later trip has its incident, the refusals would have had theirs.
	s.Trip("marker", "1h")
	var incidents []protocol.Incident
	Eventually(t, "an incident begins", func() bool {
		incidents = Do[protocol.Incidents](s.Service, "GET", "/v1/incidents", "").Incidents
		return len(incidents) > 0
	})
	Equal(t, "incidents", fmt.Sprint(len(incidents), " ", incidents[0].Breaker), "1 marker")

	// The alert rules are tested on series like these.
	const absent = -1
	for series, want := range map[string]float64{
		"health": 0, "state": 0, "trips_total": 0, "lost_share": absent, "rate_limit_per_second": 5, "max_wait_seconds": 0.05,
	} {
		Equal(t, series, s.Metric("circuit_breaker_"+series+`{name="dep"}`), want)
	}
	Equal(t, "the marker's mode", s.Metric(`circuit_breaker_mode{mode="window",name="marker"}`), 1)
	if refused := s.Metric(`circuit_breaker_refusals_by_reason_total{name="dep",reason="rate_limit"}`); refused <= 300 {
		t.Errorf("the metric has %v refusals for the rate_limit, and the window had %v", refused, b.Window.Refusals)
	}
}
