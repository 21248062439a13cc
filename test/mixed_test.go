package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

func TestMixedVersions(t *testing.T) {
	Costly(t)
	quick(t)
	released := BuildReleased(t, "testdata/worker")
	oldService, oldWorker := filepath.Join(released, "breakerd"), filepath.Join(released, "worker")
	const quickPolicy, adaptivePolicy = `{"cooldown":"1s","backoff":0,"ramp":0}`, `{"adaptive":true}`
	for name, c := range map[string]struct {
		cast
		policy string
	}{
		"released clients, new service":      {cast{one: binary, other: binary, workers: []string{oldWorker, oldWorker}}, quickPolicy},
		"new clients, released service":      {cast{one: oldService, other: oldService, workers: []string{worker, worker}}, quickPolicy},
		"both of each on one Redis":          {cast{one: binary, other: oldService, workers: []string{worker, worker, oldWorker, oldWorker}}, quickPolicy},
		"released clients, adaptive breaker": {cast{one: binary, other: binary, workers: []string{oldWorker, oldWorker}}, adaptivePolicy},
		"both clients, adaptive breaker":     {cast{one: binary, other: binary, workers: []string{oldWorker, worker, worker}}, adaptivePolicy},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.start(t)
			s.one.Change("PATCH", "dep/policy", c.policy)
			s.tripAndRecover()
			s.override(s.one, s.other)
			s.override(s.other, s.one)
			if c.one == binary {
				s.standingOverride()
			}
		})
	}

	t.Run("a released fleet in shadow mode", func(t *testing.T) {
		s := cast{one: binary, other: binary, workers: []string{oldWorker, oldWorker}, workerEnv: []string{"WORKER_SHADOW=1"}}.start(t)
		s.down.Store(true)
		s.one.Await("dep", "counts the calls that it would refuse", func(b protocol.Breaker) bool { return b.State == state.Open && b.Window.Refused > 20 })
		for name, w := range s.workers {
			Equal(t, name+" was refused", strings.Contains(w.String(), "result: open"), false)
		}
	})

	t.Run("a new client says what a released service lacks", func(t *testing.T) {
		s := replicaOf(t, oldService).start()
		instance := Join(1, client.Policy{Adaptive: true}, s.Service)[0]
		ErrorContains(t, instance.Client.Status().Err, "too old for adaptive mode")
		Eventually(t, "the dependency is guarded all the same", func() bool { return Reason(instance.Return(ErrDown)) != "" })
		s.Await("dep", "has counted the failures", func(b protocol.Breaker) bool { return b.Window.Failures > 0 })
	})
}

func (s *stage) tripAndRecover() {
	s.Helper()
	s.down.Store(true)
	s.one.AwaitState("dep", state.Open)
	s.awaitAll("open", "")
	s.down.Store(false)
	s.other.AwaitState("dep", state.Closed)
	s.awaitAll("ok", "")
	for _, r := range []*replica{s.one, s.other} {
		Contains(s, r.Causes("dep"), "probe_succeeded")
	}
}

// override forces the breaker open through one replica, and releases it through another.
func (s *stage) override(forcer, releaser *replica) {
	s.Helper()
	forcer.Force("dep", "open", "1h")
	s.awaitAll("forced_open", "")
	releaser.Change("DELETE", "dep/override", "")
	forcer.AwaitState("dep", state.Closed)
	s.awaitAll("ok", "")
}

// standingOverride is set and ended through the first replica, which is new.
func (s *stage) standingOverride() {
	s.Helper()
	o := s.one.Stand(`"match":"d*","state":"open","starts_at":"in 1s"`)
	s.awaitAll("forced_open", "")
	s.other.Force("dep", "closed", "1h")
	s.awaitAll("ok", "")
	s.other.Change("DELETE", "dep/override", "")
	s.awaitAll("forced_open", "")
	Do[protocol.Standing](s.one.Service, "DELETE", "/v1/overrides/"+o.ID, "")
	s.awaitAll("ok", "")
}
