package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// stage is worker processes on two replicas, calling a dependency that the test controls.
type stage struct {
	*testing.T
	one, other *replica
	workers    map[string]*Process
	down       atomic.Bool
	// While holding is set, each call announces its instance on held and waits for release.
	holding atomic.Bool
	held    chan string
	release chan struct{}
}

func newStage(t *testing.T, workers int) *stage {
	return stageOf(t, slices.Repeat([]string{worker}, workers)...)
}

// stageOf starts a worker from each program. They take the replicas in turn.
func stageOf(t *testing.T, programs ...string) *stage {
	url := StartRedis(t).URL()
	s := &stage{
		T: t, one: newReplica(t, "--redis", url).start(), other: newReplica(t, "--redis", url).start(),
		workers: map[string]*Process{}, held: make(chan string, 1000), release: make(chan struct{}),
	}
	dependency := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if s.holding.Load() {
			s.held <- r.URL.Path[1:]
			select {
			case <-s.release:
			case <-r.Context().Done():
			}
		}
		if s.down.Load() {
			panic(http.ErrAbortHandler)
		}
	}))
	// Or the caller's transport would repeat a request whose idle connection died.
	dependency.Config.SetKeepAlivesEnabled(false)
	t.Cleanup(dependency.Close)
	for i, program := range programs {
		name := fmt.Sprint("worker-", i)
		s.workers[name] = Command(t, program, name, dependency.URL, []*replica{s.one, s.other}[i%2].URL).Start()
	}
	s.one.AwaitMembers("dep", len(programs))
	s.awaitAll("ok", "")
	return s
}

// awaitAll waits until every worker but one has this as its latest result.
func (s *stage) awaitAll(result, except string) {
	s.Helper()
	for name, worker := range s.workers {
		Eventually(s, name+" meets "+result, func() bool {
			printed := worker.String()
			return name == except || strings.HasPrefix(printed[max(0, strings.LastIndex(printed, "result: ")):], "result: "+result+"\n")
		})
	}
}

// awaitProbe returns the one worker whose call reached the dependency while all others were refused.
func (s *stage) awaitProbe() string {
	s.Helper()
	Eventually(s, "a probe arrives", func() bool { return len(s.held) > 0 })
	prober := <-s.held
	s.awaitAll("half_open", prober)
	Equal(s, "other calls that reached the dependency", len(s.held), 0)
	return prober
}

func (s *stage) curl(method, route, body string) string {
	s.Helper()
	return run(s.T, "", nil, "curl", "-sS", "--noproxy", "*", "-X", method, "-d", body, s.other.URL+"/v1/breakers/dep"+route)
}

// The scenarios are not parallel: a probe request that a loaded machine delays
// by 250 ms makes its process probe alone, as it should.

func TestAFleetStopsTogetherProbesOnceAndReturnsGradually(t *testing.T) {
	s := newStage(t, 4)
	s.down.Store(true)
	s.awaitAll("open", "")
	s.holding.Store(true)
	Contains(t, s.curl("GET", "", ""), `"admit_percent":0`, `"cause":"failure_percent"`)

	s.awaitProbe()
	s.down.Store(false)
	s.holding.Store(false)
	close(s.release)
	s.one.Await("dep", "admits a part of the calls", func(b protocol.Breaker) bool { return b.AdmitPercent > 0 && b.AdmitPercent < 100 })
	s.one.Await("dep", "admits all of them", func(b protocol.Breaker) bool { return b.AdmitPercent == 100 })
	s.awaitAll("ok", "")
	for _, worker := range s.workers {
		Contains(t, worker.String(), "result: ramp")
	}
	Equal(t, "history", s.other.Causes("dep"), "failure_percent cooldown_ended probe_succeeded")

	Contains(t, s.curl("PUT", "/override", `{"state":"open","reason":"maintenance","actor":"on-call"}`), "Forced open by on-call")
	s.awaitAll("forced_open", "")
	s.curl("DELETE", "/override", "")
	s.awaitAll("ok", "")

	s.one.Signal(syscall.SIGTERM)
	Equal(t, "exit code", s.one.Wait(), 0)
}

func TestAKilledProberGivesWayAfterOneLease(t *testing.T) {
	s := newStage(t, 2)
	s.one.Change("PATCH", "dep/policy", `{"probe_lease":"3s"}`)
	s.one.Force("dep", "open", "1h")
	s.awaitAll("forced_open", "")
	s.holding.Store(true)
	s.one.Change("DELETE", "dep/override", "")
	prober := s.awaitProbe()
	s.workers[prober].Kill()
	s.holding.Store(false)
	s.one.AwaitState("dep", state.Closed)
	s.awaitAll("ok", prober)
}
