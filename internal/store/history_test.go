package store

import (
	"fmt"
	"slices"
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

func TestTheSeriesKeepsEveryCallThroughTransitionsAndAsItAges(t *testing.T) {
	onBothServers(t, func(w *world) {
		for second := range 55 {
			r := calls("a", 20, 1)
			r.Kinds = state.Kinds{"timeout": 1}
			if w.send(r); second%20 == 0 {
				w.must(w.Reset(w.ctx, bob))
				w.policy(fmt.Sprintf("window=%ds", 10+second))
			}
			w.pass(time.Second)
		}
		var successes, timeouts int64
		series := w.get().Series()
		for _, p := range series {
			successes, timeouts = successes+p.Successes, timeouts+p.Labels().Kinds["timeout"]
			Equal(w, "successes a second", 1000*p.Successes/(p.End-p.Start), 20)
		}
		Equal(w, "successes, timeouts and periods", fmt.Sprint(successes, timeouts, len(series)), "1100 55 37")

		w.pass(time.Hour)
		for range 35 {
			w.send(calls("a", 1, 0))
			w.pass(time.Second)
		}
		Equal(w, "periods that are kept from an hour ago", len(slices.DeleteFunc(w.get().Series(), func(p Period) bool { return p.Successes < 20 })), 1)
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
