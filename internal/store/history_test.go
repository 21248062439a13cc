package store

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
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

// inDirectory runs steps on an embedded store, from a time until it is closed.
func inDirectory(t *testing.T, dir string, from time.Duration, steps func(*world)) {
	w := &world{T: t, ctx: t.Context(), holders: map[string]string{}}
	w.now.Store(startOfTime + from.Milliseconds())
	var err error
	w.Store, err = OpenEmbedded(w.ctx, dir, Options{Clock: w.now.Load})
	Must(t, err)
	defer func() { Must(t, w.Close()) }()
	steps(w)
}

func TestTheEmbeddedStoreKeepsTheHistoryWithItsTimes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var before *Breaker
	inDirectory(t, dir, 0, func(w *world) {
		w.policy("probes=2")
		w.trip()
		w.pass(time.Second)
		before = w.must(w.Force(w.ctx, bob, state.Open, time.Hour.Milliseconds()))
	})
	inDirectory(t, dir, time.Minute, func(w *world) {
		b := w.expect(state.Open)
		Equal(t, "the override's start", b.Since, before.Since)
		Equal(t, "the override's end", b.EndsAt, before.EndsAt)
		if !reflect.DeepEqual(b.History, before.History) {
			t.Fatalf("the history is %+v, and was %+v", b.History, before.History)
		}
	})
	// The expiry happens while the store is down, and is recorded once.
	for _, later := range []time.Duration{2 * time.Hour, 3 * time.Hour} {
		inDirectory(t, dir, later, func(w *world) {
			history := w.get().History
			Equal(t, "the newest event", history[0].Cause, state.OverrideExpired)
			Equal(t, "its time", history[0].At, before.EndsAt)
			Equal(t, "events", len(history), len(before.History)+1)
		})
	}
}

func TestADamagedHistoryFileIsMovedAsideAndCostsNoOverride(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	inDirectory(t, dir, 0, func(w *world) { w.must(w.Force(w.ctx, bob, state.Open, 0)) })
	Must(t, os.WriteFile(filepath.Join(dir, "default.history"), []byte(`{"format":1,"has`), 0o600))
	inDirectory(t, dir, time.Minute, func(w *world) { Equal(t, "note", w.expect(state.Open).Note, bob.Note) })
	aside, err := os.ReadFile(filepath.Join(dir, "default.history.damaged"))
	Must(t, err)
	Equal(t, "the damaged file", string(aside), `{"format":1,"has`)
}

func TestALedgerThatGrowsWhileItIsSavedIsKeptWhole(t *testing.T) {
	const count = 200
	dir := t.TempDir()
	s, err := OpenEmbedded(t.Context(), dir, Options{})
	Must(t, err)
	saved := make(chan error)
	for i := range count {
		if i%20 == 1 {
			go func() { saved <- s.embedded.history.saver.save() }()
		}
		Must(t, s.Ledger("test", count, time.Hour).Add(t.Context(), map[string]int64{fmt.Sprint(i): s.Now()}))
		if i%20 == 19 {
			Must(t, <-saved)
		}
	}
	Must(t, s.Close())

	s, err = OpenEmbedded(t.Context(), dir, Options{})
	Must(t, err)
	defer s.Close()
	kept := 0
	Must(t, s.Ledger("test", count, time.Hour).Walk(t.Context(), s.Now()+time.Minute.Milliseconds(), 0, func(string) bool { kept++; return true }))
	Equal(t, "entries after a restart", kept, count)
}
