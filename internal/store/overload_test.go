package store

import (
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// steer reports calls of the present step, successes first, after a pause. It returns the share that follows.
func (w *world) steer(pause time.Duration, successes, failures int64) int64 {
	w.Helper()
	w.pass(pause)
	r := calls("a", successes, failures)
	r.Started, r.Refused = successes+failures, 100*pause.Milliseconds()/1000
	r.Trial = new(r.Outcomes.Trial(w.get().Throttle.Step))
	return w.send(r).Share
}

// startRecovery takes an adaptive breaker with 100 calls a second through an outage, and returns its first half-open share.
func (w *world) startRecovery() int64 {
	w.Helper()
	w.policy("adaptive=true")
	w.steer(0, 0, 100)
	w.steer(20*time.Second, 0, 1)
	return w.heal()
}

func (w *world) heal() int64 {
	w.Helper()
	w.expect(state.Open)
	w.steer(time.Second, 1, 0)
	share := w.steer(0, 2, 0)
	w.expect(state.HalfOpen)
	return share
}

func TestARecoveryStartsUnderTheShareThatOverloadedTheDependency(t *testing.T) {
	onBothServers(t, func(w *world) {
		ceiling := w.startRecovery()
		Equal(w, "after a run of failures at a share that was serving", w.steer(time.Second, 10, 20), ceiling/2)
		w.steer(0, 0, 20)
		Equal(w, "the next recovery", w.heal(), ceiling*2/3)
	})
}

func TestARunOfFailuresHalvesAShareThatWorkedBefore(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.startRecovery()
		worked := w.steer(time.Second, 10, 20)
		w.steer(time.Second, 10, 0)
		Equal(w, "after a failed climb", w.steer(0, 0, 20), worked)
		Equal(w, "when that fails too", w.steer(time.Second, 0, 20), worked/2)
		w.steer(0, 0, 20)
		w.expect(state.Open)
	})
}

func TestAFailureAtTheFullShareDoesNotSlowTheNextRecovery(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("adaptive=true")
		w.steer(0, 0, 20) // with so little demand, a closer look admits most calls
		Equal(w, "the first recovery", w.heal(), state.FullShare)
		w.steer(0, 10, 20)
		w.steer(0, 0, 20)
		Equal(w, "the ceiling", w.get().Throttle.Ceiling, state.FullShare)
		look := w.steer(time.Second, 1, 0)
		Equal(w, "the look is wide enough to tell", 4*look > state.FullShare*2/3, true)
		Equal(w, "the next recovery", w.steer(0, 2, 0), min(4*look, state.FullShare))
	})
}
