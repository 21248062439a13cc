package store

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestMain(m *testing.M) {
	// Seeded and short unless -rapid.seed or -rapid.checks say otherwise.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// twin runs each operation on the scripts, twice as a resend would, and once on the Go reference.
type twin struct {
	*world
	name      string
	reference *state.Fleet
	history   []state.Event
	step      *state.Step
	leases    []string
	seen      []string
}

var settings = []string{
	"window=1s", "window=20s", "failure_percent=0", "failure_percent=30", "min_calls=0", "min_calls=4", "failure_count=5",
	"consecutive_failures=3", "consecutive_for=300ms", "slow_call=100ms", "slow_percent=0", "slow_percent=25",
	"quorum_percent=0", "quorum_percent=20", "cooldown=400ms", "cooldown=2m", "jitter_percent=0", "jitter_percent=100",
	"backoff=0", "backoff=1.5", "max_cooldown=0", "max_cooldown=1s", "probes=3", "probe_successes=2", "probe_lease=200ms",
	"ramp=0", "ramp=1s", "shadow=true", "window=null", "cooldown=null", "shadow=null",
}

func (w *twin) drawPatch(t *rapid.T) state.Patch {
	var p state.Patch
	for _, setting := range rapid.SliceOfN(rapid.SampledFrom(settings), 0, 6).Draw(t, "policy") {
		next := patch(w, setting)
		p = state.Patch{Set: next.Apply(p.Set), Clear: append(p.Clear, next.Clear...)}
	}
	return p
}

func (w *twin) drawCaller(t *rapid.T) state.Caller {
	caller := state.Caller{Instance: rapid.SampledFrom([]string{"", "a", "a", "b,;|é", "c", "d"}).Draw(t, "instance")}
	if rapid.IntRange(0, 9).Draw(t, "declares") == 9 {
		caller.Declares = new(w.drawPatch(t).Set)
	}
	return caller
}

func (w *twin) drawReport(t *rapid.T) Report {
	count := func(what string, most int64) int64 { return rapid.Int64Range(0, most).Draw(t, what) }
	r := state.Report{Caller: w.drawCaller(t)}
	r.RetryAfter = max(0, count("retry after", 20)-17) * 25_000
	if len(w.leases) > 0 && rapid.Bool().Draw(t, "probe") {
		r.Permit, w.leases = w.leases[0], w.leases[1:]
		r.Counts = rapid.SampledFrom([]state.Counts{success, success, failure, {Ignored: 1}}).Draw(t, "outcome")
		r.Took = count("took", 120)
	} else {
		r.Counts = state.Counts{
			Successes: max(0, count("successes", 20)-8), Failures: count("failures", 60), Started: count("started", 30),
			Ignored: count("ignored", 2), Refused: count("refused", 400), Stale: count("stale", 1),
		}
		r.Run, r.Slow = count("run", r.Failures), count("slow", r.Finished())
		r.Generation = rapid.SampledFrom(append([]string{"", w.reference.Generation}, w.seen[max(0, len(w.seen)-2):]...)).Draw(t, "generation")
	}
	w.sequence++
	return Report{Report: r, Client: "client", Sequence: w.sequence}
}

// begin lets time pass, and fixes the step's token and randomness for both sides.
func (w *twin) begin(t *rapid.T) {
	w.now.Add(rapid.SampledFrom([]int64{0, 0, 1, 99, 100, 400, 1000, 3000, 15_000, 70_000}).Draw(t, "elapsed"))
	w.step = &state.Step{Now: w.now.Load(), Token: NewID(), Random: rapid.Int64Range(0, state.RandomRange-1).Draw(t, "random")}
	w.reference.Advance(w.step)
}

func (w *twin) twice(t *rapid.T, want error, operation func() error) {
	for range 2 {
		if err := operation(); !errors.Is(err, want) {
			t.Fatalf("got error %v, want %v", err, want)
		}
	}
}

func (w *twin) operator(t *rapid.T, want error, operation func(Target) (*Breaker, error)) {
	w.twice(t, want, func() error {
		_, err := operation(Target{Name: w.name, Note: operatorNote})
		return err
	})
}

var operatorNote = state.Note{Actor: "a|b", Reason: "\"quoted\"\n"}

func (w *twin) report(t *rapid.T) {
	var reports []Report
	var plain []state.Report
	for range rapid.IntRange(1, 3).Draw(t, "reports") {
		r := w.drawReport(t)
		reports, plain = append(reports, r), append(plain, r.Report)
	}
	w.reference.Report(w.step, plain...)
	w.twice(t, nil, func() error {
		batch := &Batch{Name: w.name, Reports: reports}
		w.Report(w.ctx, batch)
		return batch.Err
	})
}

func (w *twin) permit(t *rapid.T) {
	caller, id, selfCounting := w.drawCaller(t), NewID(), rapid.Bool().Draw(t, "self-counting")
	want := w.reference.Permit(w.step, caller, id, selfCounting)
	if want.Probe {
		w.leases = append(w.leases, id)
	}
	w.twice(t, nil, func() error {
		got, _, err := w.Permit(w.ctx, w.name, caller, id, selfCounting)
		if got != want {
			t.Fatalf("the script decided %+v, the reference %+v", got, want)
		}
		return err
	})
}

func (w *twin) operate(t *rapid.T) {
	switch rapid.SampledFrom([]string{"edit", "release", "edit", "release", "force", "reset"}).Draw(t, "operation") {
	case "force":
		to := rapid.SampledFrom([]state.State{state.Open, state.Closed}).Draw(t, "to")
		length := rapid.SampledFrom([]int64{100, 3000, 0}).Draw(t, "length")
		w.reference.Force(w.step, to, length, operatorNote)
		w.operator(t, nil, func(target Target) (*Breaker, error) { return w.Force(w.ctx, target, to, length) })
	case "release":
		w.reference.Release(w.step, operatorNote)
		w.operator(t, nil, func(target Target) (*Breaker, error) { return w.Release(w.ctx, target) })
	case "edit":
		p, replace := w.drawPatch(t), rapid.Bool().Draw(t, "replace")
		w.reference.Edit(w.step, p, replace, operatorNote)
		w.operator(t, nil, func(target Target) (*Breaker, error) { return w.Edit(w.ctx, target, p, replace) })
	case "reset":
		want := ErrForced
		if !w.reference.Forced {
			want = nil
			w.reference.Reset(w.step, state.WasReset, operatorNote)
		}
		w.operator(t, want, func(target Target) (*Breaker, error) { return w.Reset(w.ctx, target) })
	}
}

func (w *twin) compare(t *rapid.T) {
	got, err := w.Get(w.ctx, w.name)
	if err != nil {
		t.Fatal(err)
	}
	want := *w.reference
	got.MaxMembers = want.MaxMembers
	for _, fleet := range []*state.Fleet{&got.Fleet, &want} {
		for instance := range fleet.Members {
			fleet.Members[instance], _ = fleet.Member(instance)
		}
	}
	if len(want.Leases) == 0 {
		want.Leases = nil
	}
	if !reflect.DeepEqual(got.Fleet, want) {
		t.Fatalf("the scripts hold\n%+v\nthe reference holds\n%+v", got.Fleet, want)
	}
	for _, event := range w.step.Events {
		w.history = append([]state.Event{event}, w.history[:min(99, len(w.history))]...)
	}
	if !reflect.DeepEqual(got.History, w.history) {
		t.Fatalf("the scripts recorded\n%+v\nthe reference recorded\n%+v", got.History, w.history)
	}
	w.seen = append(w.seen, got.Generation)
}

func TestScriptsMatchTheReference(t *testing.T) {
	onBothServers(t, func(base *world) {
		const maxMembers = 4
		base.opts.MaxMembers = maxMembers
		causes := map[state.Cause]int{}
		rapid.Check(base.T, func(t *rapid.T) {
			w := &twin{world: base, name: "b" + NewID(), step: &state.Step{Now: base.now.Load(), Token: NewID()}}
			w.token, w.random = func() string { return w.step.Token }, func() int64 { return w.step.Random }
			w.reference = state.NewFleet(w.step.Now, w.step.Token, maxMembers)
			w.reference.File = w.drawPatch(t).Set
			w.SetPolicies(state.FilePolicies{"b*": w.reference.File})
			_, err := w.Pulse(w.ctx)
			Must(w, err)
			_, err = w.Release(w.ctx, Target{Name: w.name, Create: true})
			Must(w, err)

			actions := map[string]func(*rapid.T){}
			for i, action := range []func(*rapid.T){w.report, w.report, w.report, w.permit, w.permit, w.operate} {
				actions[fmt.Sprint(i)] = func(t *rapid.T) {
					w.begin(t)
					action(t)
					w.compare(t)
					for _, event := range w.step.Events {
						causes[event.Cause]++
					}
				}
			}
			t.Repeat(actions)
		})
		Equal(base, fmt.Sprint("kinds of event that the histories reached: ", causes), len(causes), 13)
	})
}
