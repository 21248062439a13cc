package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

var bob = Target{Name: "dep", Create: true, Note: state.Note{Actor: "bob", Reason: "upgrade"}}

func (w *world) must(b *Breaker, err error) *Breaker {
	w.Helper()
	Must(w, err)
	return b
}

func TestFailedProbesFoldIntoOneEvent(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		for range 60 {
			w.endCooldown()
			w.settle(w.probe("a"), failure)
		}
		history := w.get().History
		Equal(w, "events", len(history), 3)
		Equal(w, "repeats", history[0].Repeats, 60)
		Equal(w, "the first of them", history[0].FirstAt, history[1].At)
		Equal(w, "the oldest", history[2].Cause, state.ByFailurePercent)
	})
}

func TestAnOperatorsActionOutlastsAHundredLaterEvents(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.must(w.Reset(w.ctx, bob))
		for range state.HistoryLength/3 + 2 {
			w.trip()
			w.endCooldown()
			w.settle(w.probe("a"), success)
		}
		history := w.get().History
		Equal(w, "the oldest", history[len(history)-1].Note, bob.Note)
	})
}

func TestEditingTheWindowLeavesTheRatesOfThePast(t *testing.T) {
	onBothServers(t, func(w *world) {
		for _, window := range []string{"60s", "15s", "3m"} {
			w.policy("window=" + window)
			for range 30 {
				w.send(calls("a", 40, 0))
				w.pass(2 * time.Second)
			}
			for _, p := range w.get().TimelinePeriods() {
				if rate := 1000 * p.Successes / (p.End - p.Start); rate < 19 || rate > 24 {
					w.Errorf("with a window of %s, the bucket from %d to %d shows %d calls a second", window, p.Start, p.End, rate)
				}
			}
		}
	})
}

func TestKindsAreBoundedAndLeaveWithTheWindow(t *testing.T) {
	onBothServers(t, func(w *world) {
		for i := range 40 {
			r := calls("a", 10, 1)
			r.Kinds = state.Kinds{fmt.Sprint("kind_", i): 1}
			w.send(r)
		}
		kinds := w.get().WindowLabels().Kinds
		Equal(w, "kinds", len(kinds), state.MaxKinds+1)
		Equal(w, "other", kinds[state.OtherKind], 40-state.MaxKinds)
		w.pass(2 * time.Minute)
		Equal(w, "kinds a window later", len(w.get().WindowLabels().Kinds), 0)
	})
}
