package client_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

func serverWithToken(t *testing.T) server.Options {
	path := filepath.Join(t.TempDir(), "breakerd.yaml")
	Must(t, os.WriteFile(path, []byte("tokens: [{name: all, role: operator, token: secret}]"), 0o600))
	return server.Options{ConfigFile: path}
}

func embedded(t *testing.T) Service { return Start(t, server.Options{}).Service }

func twoReplicas(t *testing.T) (Service, Service) {
	url := StartRedis(t).URL()
	return OnRedis(t, url).Service, OnRedis(t, url).Service
}

func awaitAll(fleet []*Instance, want client.State) {
	for _, instance := range fleet {
		instance.AwaitState(want)
	}
}

// halfOpen returns a fleet whose circuit waits for a probe, and has an hour's cooldown after a failed one.
func halfOpen(n int, policy client.Policy, services ...Service) []*Instance {
	policy.Cooldown, policy.Ramp = time.Hour, client.Off
	fleet := Join(n, policy, services...)
	services[0].Force("dep", "open", "1ms")
	services[0].AwaitState("dep", state.HalfOpen)
	awaitAll(fleet, client.HalfOpen)
	return fleet
}

func TestAHungProbeGivesWayAfterOneLease(t *testing.T) {
	s := embedded(t)
	fleet := halfOpen(2, client.Policy{ProbeLease: 300 * time.Millisecond}, s)
	_, err := fleet[0].Allow(t.Context())
	Must(t, err)
	// On a busy machine its own probe may outlast so short a lease, and it then needs another.
	Eventually(t, "the other instance's probe closes the circuit", func() bool { return fleet[1].Return(nil) == nil && s.Peek("dep").State == state.Closed })
	awaitAll(fleet, client.Closed)
}

func TestAPanickingProbeReopensTheCircuitAndPanicsOn(t *testing.T) {
	s := embedded(t)
	fleet := halfOpen(2, client.Policy{}, s)
	func() {
		defer func() { Equal(t, "panic", fmt.Sprint(recover()), "mine") }()
		_ = fleet[0].Do(t.Context(), func(context.Context) error { panic("mine") })
	}()
	awaitAll(fleet, client.Open)
	Contains(t, s.Causes("dep"), "probe_failed")
}

func TestAfterAnIgnoredProbeTheNextCallProbes(t *testing.T) {
	s := embedded(t)
	only := halfOpen(1, client.Policy{}, s)[0]
	Equal(t, "error", only.Return(context.Canceled), context.Canceled)
	Must(t, only.Return(nil))
	s.AwaitState("dep", state.Closed)
}

// That they send exactly one probe is tested in test/virtual, where no slow machine can disconnect a client.
func TestFiftyClientsOnTwoReplicasRecordEachTransitionOnce(t *testing.T) {
	one, other := twoReplicas(t)
	fleet := Join(50, client.Policy{Cooldown: 2 * time.Second, Ramp: client.Off, ProbeLease: time.Hour}, one, other)
	for _, instance := range fleet {
		_ = instance.Return(ErrDown)
	}
	one.AwaitState("dep", state.HalfOpen)
	awaitAll(fleet, client.HalfOpen)
	var callers sync.WaitGroup
	var probes [150]*client.Permit
	for i := range probes {
		callers.Go(func() {
			if permit, err := fleet[i%50].Allow(t.Context()); err == nil {
				probes[i] = permit
			}
		})
	}
	callers.Wait()
	for _, permit := range probes {
		permit.Done(nil)
	}
	one.Await("dep", "is closed", func(b protocol.Breaker) bool { return fleet[0].Return(nil) == nil && b.State == state.Closed })
	awaitAll(fleet, client.Closed)
	Equal(t, "history", other.Causes("dep"), "failure_percent cooldown_ended probe_succeeded")
	const trips = `circuit_breaker_trips_total{name="dep"}`
	Equal(t, "trips over both replicas", one.Metric(trips)+other.Metric(trips), 1)
}

func TestCallsAdmittedBeforeTheTripAreLate(t *testing.T) {
	s := embedded(t)
	only := Join(1, client.Policy{}, s)[0]
	good, _ := only.Allow(t.Context())
	bad, _ := only.Allow(t.Context())
	s.Trip("dep", "1ms")
	only.AwaitState(client.HalfOpen)
	good.Done(nil)
	bad.Done(ErrDown)
	b := s.Await("dep", "has two stale outcomes", func(b protocol.Breaker) bool { return b.Window.Stale == 2 })
	Equal(t, "state", b.State, state.HalfOpen)
}

func TestRefusalsAreReportedAndChangeNoRate(t *testing.T) {
	s := embedded(t)
	only := Join(1, client.Policy{Window: time.Hour}, s)[0]
	s.Trip("dep", "1h")
	only.AwaitState(client.Open)
	for range 1000 {
		Equal(t, "reason", Reason(only.Return(nil)), client.ReasonOpen)
	}
	b := s.Await("dep", "has the refusals", func(b protocol.Breaker) bool { return b.Window.Refused == 1000 })
	Equal(t, "failures and rate", fmt.Sprint(b.Window.Failures, b.Window.FailurePercent), "1 100")
}

func TestASickInstanceIsStoppedAloneUntilAReset(t *testing.T) {
	s := embedded(t)
	fleet := Join(3, client.Policy{}, s)
	for range 100 {
		_ = fleet[0].Return(ErrDown)
	}
	Must(t, fleet[1].Return(nil))
	Equal(t, "reason", Reason(fleet[0].Return(nil)), client.ReasonLocalOpen)
	b := s.Await("dep", "has the failures", func(b protocol.Breaker) bool { return b.Window.Failures == 20 })
	Equal(t, "fleet", fmt.Sprint(b.State, b.Members.Failing), "closed[i0]")
	s.Change("POST", "dep/reset", "")
	fleet[0].AwaitState(client.Closed)
}

func TestFortyPercentFailuresEverywhereOpenNothing(t *testing.T) {
	s, _ := twoReplicas(t)
	fleet := Join(50, client.Policy{Window: time.Hour}, s)
	random := rand.New(rand.NewPCG(1, 1))
	for _, instance := range fleet {
		// A warm window: on an empty one, chance alone can put the first 20 calls at 50%.
		for i := range 200 {
			Equal(t, "refusal", Reason(instance.Return(map[bool]error{true: ErrDown}[random.IntN(10) < 4 && i >= 5])), "")
		}
	}
	s.Await("dep", "has every call", func(b protocol.Breaker) bool { return b.Window.Finished() == 50*200 })
	Equal(t, "history", s.Causes("dep"), "")
}

func TestAClientStartsWithoutTheServiceAndJoinsLater(t *testing.T) {
	addr := FreeAddr(t)
	early := NewInstance(t, "early", client.Policy{}, addr)
	Must(t, early.Return(nil))
	Eventually(t, "it says why it is disconnected", func() bool { return early.Client.Status().Err != nil })
	Start(t, server.Options{Listen: addr}).AwaitMembers("dep", 1)
	Eventually(t, "it logs that it joined", func() bool { return strings.Contains(early.Log.String(), "rejoined") })
}

func TestNewcomersShareTheCountAndTheState(t *testing.T) {
	s := embedded(t)
	policy := client.Policy{FailureCount: 5, Cooldown: time.Hour}
	for _, failures := range []int{4, 1} {
		worker := NewInstance(t, fmt.Sprint("worker", failures), policy, s.URL)
		for range failures {
			Equal(t, "error", worker.Return(ErrDown), ErrDown)
		}
		Must(t, worker.Client.Close())
	}
	Equal(t, "state once they have closed", s.Peek("dep").State, state.Open)
	Equal(t, "a newcomer's first call", Reason(NewInstance(t, "new", policy, s.URL).Return(nil)), client.ReasonOpen)
}

func TestCallsRunSideBySide(t *testing.T) {
	fleet := Join(3, client.Policy{}, embedded(t))
	var inside atomic.Int64
	var callers sync.WaitGroup
	ctx, release := context.WithCancel(t.Context())
	for i := range 100 {
		callers.Go(func() {
			_ = fleet[i%3].Do(ctx, func(context.Context) error { inside.Add(1); <-ctx.Done(); return nil })
		})
	}
	Eventually(t, "all are in flight together", func() bool { return inside.Load() == 100 })
	release()
	callers.Wait()
}

func TestOverridesAndEditsThroughOneReplicaReachClientsOfAnother(t *testing.T) {
	one, other := twoReplicas(t)
	fleet := Join(3, client.Policy{FailureCount: 1, QuorumPercent: client.Off}, other)
	one.Force("unused", "open", "1h")
	one.Force("dep", "closed", "1h")
	one.Change("PATCH", "dep/policy", `{"call_timeout":"1m"}`)
	for _, instance := range fleet {
		Eventually(t, "calls get a deadline", func() bool {
			permit, _ := instance.Allow(t.Context())
			defer permit.Done(nil)
			_, has := permit.Context().Deadline()
			return has
		})
		for range 3 {
			Equal(t, "error", instance.Return(ErrDown), ErrDown)
		}
		unused, _ := instance.Client.Breaker("unused")
		Equal(t, "a name never used here", Reason(unused.Do(t.Context(), succeed)), client.ReasonForcedOpen)
	}
	one.Force("dep", "open", "1h")
	awaitAll(fleet, client.Open)
}

func TestFilePoliciesReachClientsOfEveryReplica(t *testing.T) {
	url, path := StartRedis(t).URL(), filepath.Join(t.TempDir(), "breakerd.yaml")
	Must(t, os.WriteFile(path, []byte("policies: {}"), 0o600))
	configured := Start(t, server.Options{Redis: store.Address{URL: url}, ConfigFile: path})
	only := Join(1, client.Policy{MaxConcurrent: 100}, OnRedis(t, url).Service)[0]
	Must(t, os.WriteFile(path, []byte(`policies: {"d*": {max_concurrent: 1}}`), 0o600))
	Must(t, configured.Server.Reload(t.Context()))
	Eventually(t, "the bulkhead applies", func() bool {
		return Reason(only.Do(t.Context(), func(ctx context.Context) error { return only.Do(ctx, succeed) })) == client.ReasonBulkhead
	})
}

func TestQuietMembersRejoinAfterAWipe(t *testing.T) {
	redis := StartRedis(t)
	s := OnRedis(t, redis.URL())
	Join(3, client.Policy{Window: time.Hour}, s.Service)
	redis.Run("FLUSHALL")
	s.AwaitMembers("dep", 3)
}

func TestShadowModeRunsEveryCallAndShowsWhatItWouldHaveDone(t *testing.T) {
	s := embedded(t)
	only := Join(1, client.Policy{Shadow: true}, s)[0]
	for range 100 {
		Equal(t, "error", only.Return(ErrDown), ErrDown)
	}
	b := s.Await("dep", "would have refused", func(b protocol.Breaker) bool { return b.Window.Refused == 80 })
	Contains(t, b.Summary, "Open for", "Shadow mode")
	Equal(t, "error", only.Return(ErrDown), ErrDown)
	s.Force("dep", "open", "1h")
	Eventually(t, "an override beats it", func() bool { return Reason(only.Return(nil)) == client.ReasonForcedOpen })
}

func TestPastTheLimitABreakerRunsOnItsLocalCircuit(t *testing.T) {
	s := Start(t, server.Options{Store: store.Options{MaxBreakers: 1}}).Service
	only := Join(1, client.Policy{}, s)[0]
	extra, _ := only.Client.Breaker("extra", client.WithPolicy(client.Policy{MinCalls: 20}))
	Eventually(t, "the client says so", func() bool { return strings.Contains(only.Log.String(), "limit on breakers") })
	Eventually(t, "60% of failures open it, which they would not while connected", func() bool {
		for _, call := range []func(context.Context) error{succeed, succeed, fail, fail, fail} {
			_ = extra.Do(t.Context(), call)
		}
		return extra.State() == client.Open
	})
}

func TestFallbacksAreLoggedWithoutFlooding(t *testing.T) {
	only := Join(1, client.Policy{}, embedded(t))[0]
	for range 1000 {
		Must(t, only.DoWithFallback(t.Context(), fail, func(context.Context, error) error { return nil }))
	}
	Eventually(t, "one is logged", func() bool { return strings.Contains(only.Log.String(), "using a fallback") })
	Must(t, only.Client.Close())
	Equal(t, "lines", strings.Count(only.Log.String(), "using a fallback"), 1)
}
