package embedded_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

// onBothStores holds the embedded store to what Redis does when breakerd restarts.
func onBothStores(t *testing.T, test func(*testing.T, *World)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, NewWorld(t, "", nil)) })
	t.Run("redis", func(t *testing.T) { test(t, NewWorld(t, StartRedis(t).URL(), nil)) })
}

func force(w *World, to state.State, length time.Duration) *store.Breaker {
	return w.Done(w.Force(w.T.Context(), w.By("bob", "upgrade"), to, length.Milliseconds()))
}

func release(w *World) { w.Done(w.Release(w.T.Context(), w.By("bob", "done"))) }

// causes lists a breaker's history, oldest first.
func causes(b *store.Breaker) string {
	var all []string
	for _, event := range slices.Backward(b.History) {
		all = append(all, string(event.Cause))
	}
	return strings.Join(all, " ")
}

func TestAReleaseAfterARestartBringsCallsBackGradually(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *World) {
		w.SetPolicy("window=10s ramp=20s")
		w.Send(Calls("a", 1000, 0))
		force(w, state.Open, time.Hour)
		w.Restart(time.Minute)
		release(w)
		w.Probe("a", true)
		b := w.Read()
		Equal(t, "state", b.State, state.Closed)
		Equal(t, "the ramp", b.Ramp, 20_000)
	})
}

func TestARestartInAnOutageLeavesTheCircuitOpen(t *testing.T) {
	for mode, policy := range map[string]string{"window": "cooldown=1m", "adaptive": "adaptive=true"} {
		t.Run(mode, func(t *testing.T) {
			onBothStores(t, func(t *testing.T, w *World) {
				w.SetPolicy(policy)
				w.Send(Calls("a", 0, 50))
				before := w.Read()
				Equal(t, "state before", before.State, state.Open)
				w.Restart(500 * time.Millisecond)
				Equal(t, "state after", w.Read().State, state.Open)
				w.Send(Calls("a", 0, 50))
				after := w.Read()
				Equal(t, "state after more failures", after.State, state.Open)
				Equal(t, "the outage's start", after.DownSince, before.DownSince)
				Equal(t, "its cause", after.Trip.Cause, before.Trip.Cause)
				Equal(t, "history", causes(after), causes(before))
			})
		})
	}
}

func TestACooldownRunsOnThroughARestart(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *World) {
		w.SetPolicy("cooldown=10s max_cooldown=1m backoff=2 jitter_percent=0")
		w.Send(Calls("a", 0, 50))
		w.Probe("a", false)
		w.Restart(time.Second)
		Equal(t, "what is left of the second cooldown", w.Read().EndsAt-w.Now(), 19_000)
		w.Probe("a", false)
		Equal(t, "the third", w.Read().EndsAt-w.Now(), 40_000)
	})
}

func TestTheHistoryKeepsItsTimes(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, "", nil)
	w.SetPolicy("probes=2")
	w.Send(Calls("a", 0, 20))
	w.Pass(time.Second)
	before := force(w, state.Open, time.Hour)
	w.Restart(time.Minute)
	b := w.Read()
	Equal(t, "state", b.State, state.Open)
	Equal(t, "the override's start", b.Since, before.Since)
	Equal(t, "the override's end", b.EndsAt, before.EndsAt)
	if !reflect.DeepEqual(b.History, before.History) {
		t.Fatalf("the history is %+v, and was %+v", b.History, before.History)
	}
	// The expiry happens while the store is down, and is recorded once.
	for range 2 {
		w.Restart(2 * time.Hour)
		history := w.Read().History
		Equal(t, "the newest event", history[0].Cause, state.OverrideExpired)
		Equal(t, "its time", history[0].At, before.EndsAt)
		Equal(t, "events", len(history), len(before.History)+1)
	}
}

func TestAnIdleBreakerIsNotRestoredAfterADay(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, "", nil)
	w.Send(Calls("a", 0, 50))
	w.Restart(23 * time.Hour)
	names, err := w.AllNames(t.Context())
	Must(t, err)
	Equal(t, "names within the day", strings.Join(names, " "), w.Name)
	w.Restart(2 * time.Hour)
	if _, err := w.Get(t.Context(), w.Name); !errors.Is(err, store.ErrNotFound) {
		t.Fatalf("got %v, want %v", err, store.ErrNotFound)
	}
}

// restartWithHistory restarts on a history file that holds the given text.
func restartWithHistory(w *World, text []byte) {
	w.RestartAround(func() { Must(w.T, os.WriteFile(historyPath(w), text, 0o600)) })
}

func historyPath(w *World) string { return filepath.Join(w.Dir, "default.history") }

func TestAHistoryThatIsBehindUndoesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, "", nil)
	savedHistory := func() []byte {
		w.Restart(time.Second)
		text, err := os.ReadFile(historyPath(w))
		Must(t, err)
		return text
	}
	w.SetPolicy("probes=2")
	force(w, state.Open, time.Hour)
	old := savedHistory()

	want := force(w, state.Closed, 2*time.Hour)
	w.SetPolicy("probes=3")
	restartWithHistory(w, old)
	b := w.Read()
	Equal(t, "the later override", b.State, state.Closed)
	Equal(t, "its end", b.EndsAt, want.EndsAt)
	Equal(t, "the later edit", b.Policy()[state.Probes], 3)

	release(w)
	w.Done(w.Edit(t.Context(), w.By("bob", ""), state.Patch{}, true))
	restartWithHistory(w, old)
	b = w.Read()
	Equal(t, "forced after the release", b.Forced, false)
	Equal(t, "live edits after they were cleared", b.Live, state.Layer{})
}

func TestADamagedHistoryFileIsMovedAsideAndCostsNoOverride(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, "", nil)
	before := force(w, state.Open, 0)
	restartWithHistory(w, []byte(`{"format":1,"has`))
	Equal(t, "state", w.Read().State, state.Open)
	Equal(t, "note", w.Read().Note, before.Note)
	aside, err := os.ReadFile(historyPath(w) + ".damaged")
	Must(t, err)
	Equal(t, "the damaged file", string(aside), `{"format":1,"has`)
}

func TestAQuotaThatWasSpentIsStillSpentAfterARestart(t *testing.T) {
	t.Parallel()
	w := NewWorld(t, "", nil)
	var policy state.Patch
	Must(t, policy.Add("rate_limit", "10/h"))
	allowed := func(cost int64) bool {
		decision, _, err := w.Permit(t.Context(), state.PermitRequest{Breaker: w.Name, ID: store.NewID(), Policy: &policy.Set, Cost: cost})
		Must(t, err)
		return decision.Allowed
	}
	Equal(t, "8 of 10", allowed(8), true)
	w.Restart(time.Minute)
	Equal(t, "2 more", allowed(2), true)
	Equal(t, "1 more", allowed(1), false)
}
