package store

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/state/reference"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestMain(m *testing.M) {
	// Seeded and short unless -rapid.seed or -rapid.checks say otherwise.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "20", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// terrain is a kind of random history.
type terrain struct {
	name       string
	instances  []string
	maxMembers int
	// reports is the most that go in one script, and policy the settings that every history starts from.
	reports int
	policy  string
	// lost starts each history just after a wipe.
	lost bool
	// standing has standing overrides come and go.
	standing bool
	elapsed  []int64
	// reaches is the causes that its histories must reach between them, or the comparison would prove little.
	reaches []state.Cause
}

func crowd(n int) (instances []string) {
	for i := range n {
		instances = append(instances, fmt.Sprint("i", i))
	}
	return instances
}

var (
	anyPause   = []int64{0, 0, 1, 99, 100, 400, 1000, 3000, 15_000, 70_000}
	shortPause = []int64{0, 1, 50, 100, 400, 1000, 2500}
	terrains   = []terrain{
		{name: "few", instances: []string{"", "a", "a", "b,;|é", "c", "d"}, maxMembers: 4, reports: 3, elapsed: anyPause, reaches: []state.Cause{
			state.ByFailurePercent, state.BySlowCalls, state.ByFailureCount, state.ByConsecutive, state.CooldownEnded, state.ProbeFailed,
			state.ProbeSucceeded, state.Forced, state.Released, state.OverrideExpired, state.WasReset, state.PolicyEdited, state.PolicyDeclared, state.PolicyFileChanged,
		}},
		{name: "many", instances: crowd(150), maxMembers: 200, reports: 40, elapsed: anyPause, reaches: []state.Cause{state.ByFailurePercent, state.CooldownEnded}},
		{name: "cut off", instances: crowd(3), maxMembers: 9, reports: 2, policy: "failure_percent=0", elapsed: shortPause, reaches: []state.Cause{state.ByCutOff}},
		{name: "standing", instances: crowd(3), maxMembers: 9, reports: 2, standing: true, elapsed: anyPause, reaches: []state.Cause{state.Forced, state.Released, state.OverrideExpired}},
		{name: "wiped", instances: crowd(5), maxMembers: 9, reports: 2, lost: true, elapsed: shortPause, reaches: []state.Cause{state.ByFailurePercent}},
		{name: "adaptive", instances: crowd(4), maxMembers: 9, reports: 3, policy: "adaptive=true", elapsed: shortPause,
			reaches: []state.Cause{state.ByFailurePercent, state.ProbeFailed, state.ProbeSucceeded}},
		{name: "adaptive with silences", instances: crowd(2), maxMembers: 9, reports: 2, policy: "adaptive=true", elapsed: anyPause,
			reaches: []state.Cause{state.ByFailurePercent, state.ProbeSucceeded}},
	}
)

// twin runs each operation on the scripts, twice as a resend would, and once on the Go reference.
type twin struct {
	*world
	terrain
	breaker   string
	reference *reference.Fleet
	history   reference.History
	step      *state.Step
	leases    []string
	seen      []string
	// healthy is the dependency's mood, which changes now and then, so that circuits both open and close.
	healthy bool
}

var settings = []string{
	"window=1s", "window=20s", "failure_percent=0", "failure_percent=30", "min_calls=0", "min_calls=4", "failure_count=5",
	"consecutive_failures=3", "consecutive_for=300ms", "slow_call=100ms", "slow_percent=0", "slow_percent=25",
	"quorum_percent=0", "quorum_percent=20", "cooldown=400ms", "cooldown=2m", "jitter_percent=0", "jitter_percent=100",
	"backoff=0", "backoff=1.5", "max_cooldown=0", "max_cooldown=1s", "probes=3", "probe_successes=2", "probe_lease=200ms",
	"ramp=0", "ramp=1s", "shadow=true", "window=null", "cooldown=null", "shadow=null", "hang_after=110ms", "adaptive=true", "adaptive=false",
}

func oneIn(t *rapid.T, n uint64, what string) bool {
	// Mixing undoes rapid's taste for small numbers.
	return rapid.Uint64().Draw(t, what)*0x9E3779B97F4A7C15>>40%n == n-1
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
	caller := state.Caller{Instance: rapid.SampledFrom(w.instances).Draw(t, "instance")}
	if oneIn(t, 6, "declares") {
		caller.Declares = new(w.drawPatch(t).Set)
	} else if oneIn(t, 4, "agrees") {
		caller.Declares = new(w.reference.Declared)
	}
	return caller
}

func (w *twin) drawReport(t *rapid.T) state.Report {
	count := func(what string, most int64) int64 { return rapid.Int64Range(0, most).Draw(t, what) }
	w.sequence++
	r := state.Report{Breaker: w.breaker, Caller: w.drawCaller(t), Sequence: w.sequence}
	r.Client, r.Stream = fmt.Sprint("client", count("process", 1)), count("stream", 2)
	r.RetryAfter = max(0, count("retry after", 20)-17) * 25_000
	switch {
	case len(w.leases) > 0 && oneIn(t, 2, "probe"):
		r.Permit, w.leases = w.leases[0], w.leases[1:]
		r.Counts = rapid.SampledFrom([]state.Counts{success, success, failure, {Ignored: 1}}).Draw(t, "outcome")
		r.Took, r.Run = count("took", 120), r.Failures
	case oneIn(t, 12, "idle"):
		r.Presence, r.RetryAfter = state.Idle, 0
	case oneIn(t, 10, "rest"):
		r.Client, r.Stream, r.Sequence, r.Serial, r.Failures, r.Run = "", 0, 0, count("serial", 3), 1, 1
	default:
		r.Counts = state.Counts{
			Successes: max(0, count("successes", 20)-8), Failures: count("failures", 60), Started: count("started", 30),
			Ignored: count("ignored", 2), Refused: count("refused", 400), Stale: count("stale", 1),
		}
		if w.healthy {
			r.Successes, r.Failures = r.Failures, r.Successes/6
		}
		if r.Run = count("run", r.Failures); r.Successes == 0 {
			r.Run = r.Failures
		}
		if !w.healthy {
			r.Slow, r.CutOff = count("slow", r.Finished()), oneIn(t, 4, "cut off")
		}
		r.Young, r.Overdue = count("young", r.Started), max(0, count("overdue", 40)-39)
		r.Latency = state.Latency{int(count("bucket", state.LatencyBuckets-1)): r.Successes}
		if oneIn(t, 3, "trial") {
			r.Trial = new(r.Outcomes.Trial(max(0, w.reference.Throttle.Step-count("steps ago", 1))))
		}
		if oneIn(t, 4, "generation") {
			r.Generation = rapid.SampledFrom(w.seen[max(0, len(w.seen)-3):]).Draw(t, "which")
		}
	}
	return r
}

// begin lets time pass, and fixes the step's token and randomness for both sides.
func (w *twin) begin(t *rapid.T) {
	w.now.Add(rapid.SampledFrom(w.elapsed).Draw(t, "elapsed"))
	w.healthy = w.healthy != oneIn(t, 8, "mood")
	if oneIn(t, 25, "new file") {
		w.setFile(t)
	}
	if w.standing && oneIn(t, 4, "standing") {
		w.changeStanding(t)
	}
	w.step = &state.Step{Now: w.now.Load(), Token: NewID(), Random: rapid.Int64Range(0, state.RandomRange-1).Draw(t, "random")}
	w.reference.Begin(w.step)
}

func (w *twin) setFile(t *rapid.T) {
	w.reference.File = patch(w, w.terrain.policy).Apply(w.drawPatch(t).Set)
	w.SetPolicies(state.FilePolicies{"b*": w.reference.File})
	_, err := w.Heartbeat(w.ctx)
	Must(w, err)
}

func (w *twin) changeStanding(t *rapid.T) {
	now := w.now.Load()
	if held := w.reference.Standings.InForce(now); held != nil && oneIn(t, 2, "end") {
		_, _, err := w.EndStanding(w.ctx, held.ID, operatorNote)
		Must(w, err)
	} else {
		o := state.Standing{ID: NewStandingID(), SetAt: now, From: now + rapid.SampledFrom([]int64{0, 100, 20_000}).Draw(t, "wait"), Note: operatorNote}
		o.Match = state.Pattern(w.breaker[:len(w.breaker)-rapid.IntRange(0, 1).Draw(t, "breadth")] + "*")
		o.State, o.Until = rapid.SampledFrom([]state.State{state.Open, state.Closed}).Draw(t, "to"), o.From+rapid.SampledFrom([]int64{100, 3000, 80_000}).Draw(t, "length")
		Must(w, w.AddStanding(w.ctx, o))
	}
	w.reference.Standings = w.Standings().For(w.breaker)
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
		_, err := operation(Target{Name: w.breaker, Note: operatorNote})
		return err
	})
}

var operatorNote = state.Note{Actor: "a|b", Reason: "\"quoted\"\n"}

func (w *twin) submit(t *rapid.T, reports ...state.Report) {
	w.reference.Report(w.step, reports...)
	w.twice(t, nil, func() error { return w.Report(w.ctx, reports)[w.breaker].Err })
	// The resend counts nothing, but does look again at what was counted.
	w.forgetSwept(t)
	w.reference.Report(w.step)
}

func (w *twin) report(t *rapid.T) {
	var reports []state.Report
	for range max(1, w.reports-rapid.IntRange(0, w.reports).Draw(t, "fewer")) {
		reports = append(reports, w.drawReport(t))
	}
	w.submit(t, reports...)
}

func (w *twin) leave(t *rapid.T) {
	r := state.Report{Breaker: w.breaker, Presence: rapid.SampledFrom([]state.Presence{state.Disconnected, state.Exited}).Draw(t, "how")}
	r.Caller = state.Caller{Instance: rapid.SampledFrom(w.instances).Draw(t, "who"), Client: fmt.Sprint("client", rapid.IntRange(0, 1).Draw(t, "process")), Stream: 2}
	w.submit(t, r)
}

func (w *twin) permit(t *rapid.T) {
	request := state.PermitRequest{Breaker: w.breaker, Caller: w.drawCaller(t), ID: NewID(), SelfCounting: oneIn(t, 2, "self-counting")}
	want := w.reference.Permit(w.step, request)
	if want.Probe {
		w.leases = append(w.leases, request.ID)
	}
	got, _, err := w.Permit(w.ctx, request)
	if got != want || err != nil {
		t.Fatalf("the script decided %+v (%v), the reference %+v", got, err, want)
	}
	// Asked again, a refusal may rightly be answered otherwise, and a member past the limit may find room.
	if want.Reason != "" || len(w.reference.Members) == w.maxMembers {
		return
	}
	if again, _, _ := w.Permit(w.ctx, request); again.Probe != want.Probe {
		t.Fatalf("a resend decided %+v, after %+v", again, want)
	}
}

func (w *twin) operate(t *rapid.T) {
	switch rapid.SampledFrom([]string{"edit", "release", "edit", "release", "force", "reset"}).Draw(t, "operation") {
	case "force":
		to := rapid.SampledFrom([]state.State{state.Open, state.Closed}).Draw(t, "to")
		length := rapid.SampledFrom([]int64{100, 3000, 0}).Draw(t, "length")
		w.reference.Force(w.step, to, length, operatorNote)
		w.operator(t, nil, func(target Target) (*Breaker, error) { return w.Force(w.ctx, target, to, length) })
	case "release":
		var want error
		if w.reference.Forced && !w.reference.HasOwnOverride() {
			want = ErrForced
		}
		w.reference.Release(w.step, operatorNote)
		w.operator(t, want, func(target Target) (*Breaker, error) { return w.Release(w.ctx, target) })
	case "edit":
		p, replace := w.drawPatch(t), rapid.Bool().Draw(t, "replace")
		w.reference.Edit(w.step, p, replace, operatorNote)
		w.operator(t, nil, func(target Target) (*Breaker, error) { return w.Edit(w.ctx, target, p, replace) })
	case "reset":
		want := ErrForced
		if !w.reference.Forced {
			want = nil
			w.reference.Reset(w.step, operatorNote)
		}
		w.operator(t, want, func(target Target) (*Breaker, error) { return w.Reset(w.ctx, target) })
	}
}

// forgetSwept drops from the reference the members that the scripts have dropped, which must be silent.
// The scripts drop them a few at a time, in an order that Redis chooses.
func (w *twin) forgetSwept(t *rapid.T) *Breaker {
	// The read is an operation too, and a change of policy may have left something due.
	w.reference.End(w.step)
	w.reference.Begin(w.step)
	got, err := w.Get(w.ctx, w.breaker)
	if err != nil {
		t.Fatal(err)
	}
	for instance := range w.reference.Members {
		if _, kept := got.Members[instance]; !kept && w.reference.Silent(w.step, instance) {
			delete(w.reference.Members, instance)
		}
	}
	return got
}

func (w *twin) compare(t *rapid.T) {
	got, want := w.forgetSwept(t), w.reference.Fleet
	for instance := range want.Members {
		mine, _ := got.Member(instance)
		theirs, _ := want.Member(instance)
		if len(mine.Clients)+len(theirs.Clients) == 0 {
			mine.Clients = theirs.Clients
		}
		if !reflect.DeepEqual(mine, theirs) {
			t.Fatalf("of member %q the scripts hold\n%+v\nthe reference holds\n%+v", instance, mine, theirs)
		}
	}
	if mine, theirs := slices.Sorted(maps.Keys(got.Members)), slices.Sorted(maps.Keys(want.Members)); !slices.Equal(mine, theirs) {
		t.Fatalf("the scripts' members are %q, the reference's %q", mine, theirs)
	}
	got.Members, want.Members = nil, nil
	if len(want.Leases) == 0 {
		want.Leases = nil
	}
	if !reflect.DeepEqual(got.Fleet, want) {
		t.Fatalf("the scripts hold\n%+v\nthe reference holds\n%+v", got.Fleet, want)
	}
	view := w.reference.View(w.step.Now)
	if view.Name, view.Version = w.breaker, got.View.Version; got.View != view {
		t.Fatalf("the scripts' view is\n%+v\nthe reference's is\n%+v", got.View, view)
	}
	for _, event := range w.step.Events {
		w.history.Add(event)
	}
	if !reflect.DeepEqual(got.History, w.history.Events()) {
		t.Fatalf("the scripts recorded\n%+v\nthe reference recorded\n%+v", got.History, w.history.Events())
	}
	w.seen = append(w.seen, got.Generation)
}

// run makes one random history, and returns the causes in it.
func (w *twin) run(t *rapid.T) (causes []state.Cause) {
	w.breaker, w.step = "b"+NewID(), &state.Step{Now: w.now.Load(), Token: NewID()}
	w.token, w.random = func() string { return w.step.Token }, func() int64 { return w.step.Random }
	first := state.Report{Breaker: w.breaker, Caller: state.Caller{Instance: w.instances[0], Client: "first"}, Sequence: 1}
	generation := w.step.Token
	if w.lost {
		first.Generation, generation = "before-the-wipe", "before-the-wipe"
	}
	w.reference = reference.New(w.step.Now, generation, w.maxMembers, w.lost)
	w.setFile(t)
	w.reference.Begin(w.step)
	w.submit(t, first)
	w.compare(t)

	actions := map[string]func(*rapid.T){}
	for i, action := range []func(*rapid.T){w.report, w.report, w.report, w.report, w.permit, w.permit, w.leave, w.operate} {
		actions[fmt.Sprint(i)] = func(t *rapid.T) {
			w.begin(t)
			action(t)
			w.compare(t)
			for _, event := range w.step.Events {
				causes = append(causes, event.Cause)
			}
		}
	}
	t.Repeat(actions)
	return causes
}

func TestScriptsMatchTheReference(t *testing.T) {
	for _, terrain := range terrains {
		t.Run(terrain.name, func(t *testing.T) {
			onBothServers(t, func(base *world) {
				base.opts.MaxMembers = terrain.maxMembers
				// miniredis is several times slower, so it gets a fifth of the histories, and Redis alone must reach every cause.
				slow, histories := strings.HasSuffix(base.Name(), "miniredis"), 0
				var causes []state.Cause
				failed := false
				rapid.Check(base.T, func(t *rapid.T) {
					if histories++; !slow || histories%5 == 1 || failed {
						defer func() { failed = failed || t.Failed() }()
						causes = append(causes, (&twin{world: base, terrain: terrain}).run(t)...)
					}
				})
				for _, cause := range terrain.reaches {
					if !slow && !slices.Contains(causes, cause) {
						base.Errorf("no history reached %s", cause)
					}
				}
			})
		})
	}
}
