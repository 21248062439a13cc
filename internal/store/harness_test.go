package store

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

const startOfTime = 1_800_000_000_000

// world is one store on a fake clock, with helpers for the breaker "dep".
type world struct {
	*testing.T
	*Store
	ctx      context.Context
	now      atomic.Int64
	sequence int64
	// holders has the start of the report that answers each probe.
	holders map[string]state.Report
}

// onBothServers runs a test on miniredis and on Redis, whose Lua differ.
func onBothServers(t *testing.T, test func(*world)) {
	t.Parallel()
	if os.Getenv("TEST_REDIS_SERVER") == "" { // a run for another Redis need not repeat this
		t.Run("miniredis", func(t *testing.T) { test(newWorld(t, "", Options{})) })
	}
	t.Run("redis", func(t *testing.T) { test(newWorld(t, StartRedis(t).URL(), Options{})) })
}

// newWorld uses miniredis if url is empty. Its config file puts "dep" in window mode.
func newWorld(t *testing.T, url string, opts Options) *world {
	w := &world{T: t, ctx: t.Context(), holders: map[string]state.Report{}}
	w.now.Store(startOfTime)
	opts.Clock = w.now.Load
	var err error
	if url == "" {
		w.Store, err = OpenLocal(Local{Addr: miniredis.RunT(t).Addr()}, opts)
	} else {
		w.Store, err = Open(Address{URL: url}, opts)
	}
	Must(t, err)
	t.Cleanup(func() { Must(t, w.Close()) })
	w.file(`{"dep":{"adaptive":false}}`)
	return w
}

// file publishes the config file's policies.
func (w *world) file(text string) {
	w.Helper()
	var policies state.FilePolicies
	Must(w, policies.UnmarshalJSON([]byte(text)))
	w.SetPolicies(policies)
}

func (w *world) pass(d time.Duration) { w.now.Add(d.Milliseconds()) }

func patch(t testing.TB, text string) state.Patch {
	var p state.Patch
	for pair := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(pair, "=")
		Must(t, p.Add(name, value))
	}
	return p
}

func (w *world) policy(text string) {
	w.Helper()
	_, err := w.Edit(w.ctx, Target{Name: "dep", Create: true}, patch(w, text), false)
	Must(w, err)
}

// calls makes a report of successes followed by failures, from the same member that asks for permits as instance.
func calls(instance string, successes, failures int64) state.Report {
	return state.Report{Caller: state.Caller{Instance: instance}, Entry: state.Entry{Name: "dep", Successes: successes, Failures: failures, Run: failures}}
}

// from gives a report to a connected process, which is a member of its own.
func from(client string, r state.Report) state.Report {
	r.Client, r.Stream = client, 1
	return r
}

// about makes a report that only names a breaker.
func about(name string) state.Report { return state.Report{Entry: state.Entry{Name: name}} }

func (w *world) send(reports ...state.Report) (view state.View) {
	w.Helper()
	reports = slices.Clone(reports)
	for i := range reports {
		w.sequence++
		r := &reports[i]
		if r.Name = "dep"; r.Client != "" {
			r.Sequence = w.sequence
		}
	}
	for _, result := range w.Report(w.ctx, reports, wire.MinPace) {
		Must(w, result.Err)
		view = *result.View
	}
	return view
}

// everyone sends one report from each of n instances, named i0, i1 and so on.
func (w *world) everyone(n int, outcomes func(i int) (successes, failures int64)) {
	w.Helper()
	var reports []state.Report
	for i := range n {
		successes, failures := outcomes(i)
		reports = append(reports, calls(fmt.Sprint("i", i), successes, failures))
	}
	w.send(reports...)
}

func joins(int) (successes, failures int64) { return 0, 0 }

func (w *world) get() *Breaker {
	w.Helper()
	b, err := w.Get(w.ctx, "dep")
	Must(w, err)
	return b
}

func (w *world) expect(want state.State) *Breaker {
	w.Helper()
	b := w.get()
	Equal(w, "state", b.State, want)
	return b
}

func (w *world) trip() {
	w.Helper()
	w.send(calls("a", 0, 20))
	w.expect(state.Open)
}

func (w *world) endCooldown() { w.now.Store(max(w.now.Load(), w.get().EndsAt)) }

// ask requests a permit, and returns its id if it is a probe.
func (w *world) ask(instance string) (lease string, decision state.Decision) {
	w.Helper()
	id := NewID()
	decision, view, err := w.Permit(w.ctx, state.PermitRequest{Breaker: "dep", Instance: instance, ID: id})
	Must(w, err)
	if decision.Probe {
		lease, w.holders[id] = id, state.Report{Caller: state.Caller{Instance: instance}, Entry: state.Entry{Permit: id, Generation: view.Generation}}
	}
	return lease, decision
}

func (w *world) probe(instance string) string {
	w.Helper()
	lease, decision := w.ask(instance)
	if lease == "" {
		w.Fatalf("%s was given no probe: %+v", instance, decision)
	}
	return lease
}

func (w *world) settle(lease string, counts state.Counts) {
	w.Helper()
	r := w.holders[lease]
	r.Successes, r.Failures, r.Ignored, r.Slow = counts.Successes, counts.Failures, counts.Ignored, counts.Slow
	w.send(r)
}

var (
	success = state.Counts{Successes: 1}
	failure = state.Counts{Failures: 1}
)
