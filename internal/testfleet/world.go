package testfleet

import (
	"cmp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/embedded"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// World is a real store on a clock that the test moves, with helpers for the breaker that Name gives.
type World struct {
	*store.Store
	T    *testing.T
	Name string
	// Dir is an embedded store's data directory.
	Dir string

	now      atomic.Int64
	sequence int64
	url      string
	observe  func(store.Effect)
	close    func() error
}

// NewWorld opens a store on a Redis, or an embedded one if url is empty. observe may be nil.
func NewWorld(t *testing.T, url string, observe func(store.Effect)) *World {
	w := &World{T: t, Name: "dep", url: url, Dir: t.TempDir(), observe: observe}
	w.now.Store(1_800_000_000_000)
	w.open()
	t.Cleanup(func() { testenv.Must(t, w.close()) })
	return w
}

func (w *World) open() {
	opts := store.Options{Clock: w.now.Load, Observe: w.observe}
	if w.url == "" {
		s, err := embedded.Open(w.T.Context(), w.Dir, opts)
		testenv.Must(w.T, err)
		w.Store, w.close = s.Store, s.Close
		return
	}
	s, err := store.Open(store.Address{URL: w.url}, opts)
	testenv.Must(w.T, err)
	w.Store, w.close = s, s.Close
}

// Restart closes the store, and opens it again some time later.
func (w *World) Restart(after time.Duration) { w.RestartAround(func() { w.Pass(after) }) }

// RestartAround closes the store, does something, and opens it again.
func (w *World) RestartAround(meanwhile func()) {
	testenv.Must(w.T, w.close())
	meanwhile()
	w.open()
}

// Pass moves the clock.
func (w *World) Pass(d time.Duration) { w.now.Add(d.Milliseconds()) }

// By returns the breaker as the target of an operator's action.
func (w *World) By(actor, reason string) store.Target {
	return store.Target{Name: w.Name, Create: true, Note: state.Note{Actor: actor, Reason: reason}}
}

// Done checks the result of an action on the breaker.
func (w *World) Done(b *store.Breaker, err error) *store.Breaker {
	w.T.Helper()
	testenv.Must(w.T, err)
	return b
}

// Read returns the whole breaker.
func (w *World) Read() *store.Breaker { return w.Done(w.Get(w.T.Context(), w.Name)) }

// SetPolicy makes live edits, written as "window=10s ramp=0".
func (w *World) SetPolicy(text string) {
	var patch state.Patch
	for pair := range strings.FieldsSeq(text) {
		field, value, _ := strings.Cut(pair, "=")
		testenv.Must(w.T, patch.Add(field, value))
	}
	w.Done(w.Edit(w.T.Context(), w.By("setup", ""), patch, false))
}

// Calls makes a report of successes followed by timeouts.
func Calls(instance string, successes, failures int64) state.Report {
	r := Counted(instance, state.Counts{Started: successes + failures, Successes: successes, Failures: failures})
	r.Kinds.Add("timeout", failures)
	return r
}

// Counted makes a report of any counts.
func Counted(instance string, c state.Counts) state.Report {
	return state.Report{Caller: state.Caller{Instance: instance}, Entry: state.Entry{
		Started: c.Started, Successes: c.Successes, Failures: c.Failures, Slow: c.Slow, Ignored: c.Ignored, Refused: c.Refused, Run: c.Failures,
	}}
}

// Send counts reports for the breaker.
func (w *World) Send(reports ...state.Report) []store.Result {
	w.T.Helper()
	for i := range reports {
		w.sequence++
		reports[i].Name, reports[i].Client, reports[i].Sequence = w.Name, cmp.Or(reports[i].Client, "client-"+reports[i].Instance), w.sequence
	}
	results := w.Report(w.T.Context(), reports, wire.MinPace)
	for _, result := range results {
		testenv.Must(w.T, result.Err)
	}
	return results
}

// Probe waits out any cooldown, and makes a probe that succeeds or fails.
func (w *World) Probe(instance string, succeeds bool) {
	w.T.Helper()
	w.now.Store(max(w.Now(), w.Read().EndsAt))
	ask := Calls(instance, 0, 0)
	ask.Wants = []state.Want{{Priority: state.Normal, Costs: []int64{1}}}
	grant := w.Send(ask)[0].Grant
	if grant == nil || grant.Permits[0].Count != 1 {
		w.T.Fatalf("%s was given no probe: %+v", instance, grant)
	}
	outcome := Calls(instance, 0, 1)
	if succeeds {
		outcome = Calls(instance, 1, 0)
	}
	outcome.Generation = grant.Generation
	w.Send(outcome)
}
