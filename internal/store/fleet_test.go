package store

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// inBothModes runs a test with the default settings of each mode.
func inBothModes(t *testing.T, test func(*world)) {
	t.Parallel()
	for mode, file := range map[string]string{"window": `{"dep":{"adaptive":false}}`, "adaptive": `{"dep":{"adaptive":true}}`} {
		t.Run(mode, func(t *testing.T) { onBothServers(t, func(w *world) { w.file(file); test(w) }) })
	}
}

// group makes the same report for n processes, each with an instance name of its own.
func group(prefix string, n int, r state.Report) (reports []state.Report) {
	r.Started = max(r.Started, r.Successes+r.Failures)
	for i := range n {
		r.Instance = fmt.Sprint(prefix, i)
		reports = append(reports, from("client-"+r.Instance, r))
	}
	return reports
}

// repeat sends reports at intervals, for a time.
func (w *world) repeat(interval, length time.Duration, reports ...state.Report) {
	for range length / interval {
		w.pass(interval)
		w.send(reports...)
	}
}

// timeUntilOpen sends reports at intervals until the circuit leaves closed.
func (w *world) timeUntilOpen(interval time.Duration, reports ...state.Report) (took time.Duration) {
	w.Helper()
	for w.send(reports...).State == state.Closed {
		if took += interval; took > time.Minute {
			w.Fatal("the circuit is still closed after a minute")
		}
		w.pass(interval)
	}
	return took
}

func locallyOpen(r state.Report) state.Report {
	r.LocallyOpen = true
	return r
}

func TestProcessesThatShareAnInstanceNameAreBothHeard(t *testing.T) {
	inBothModes(t, func(w *world) {
		sick, healthy := from("client-sick", locallyOpen(calls("host", 0, 12))), from("client-healthy", calls("host", 30, 0))
		sick.JustStarted, sick.Running, healthy.JustStarted, healthy.Running = 2, 2, 3, 3
		for _, order := range [][]state.Report{{healthy, sick}, {sick, healthy}} {
			w.send(order[0])
			w.send(order[1])
			b := w.expect(state.Closed)
			Equal(w, "members, failing and locally open", fmt.Sprint(b.MemberList()), "{2 [host] [host]}")
			Equal(w, "calls just started", b.Votes.JustStarted, 5)
		}
	})
}

func TestJobsThatMakeNoCallDelayNothing(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.send(group("web", 3, calls("", 0, 0))...)
		for _, job := range group("job", 20, calls("", 0, 0)) {
			w.send(job)
			job.Left, job.Exited = true, true
			w.send(job)
		}
		w.send(group("web", 3, calls("", 0, 10))...)
		trip := w.expect(state.Open).Trip
		Equal(w, "failing, of the members", fmt.Sprint(trip.FailingMembers, trip.Members), "3 3")
	})
}

func TestDrainedInstancesSoonHoldNothingBack(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.repeat(200*time.Millisecond, 6*time.Second, group("blue", 10, calls("", 1, 0))...)
		// Those votes last for four of their members' gaps, and at least 1.2 s. After 30 reports a gap has fallen to under 0.3 s.
		if took := w.timeUntilOpen(200*time.Millisecond, group("green", 10, calls("", 0, 10))...); took > 1200*time.Millisecond {
			w.Fatalf("the trip took %s", took)
		}
		Equal(w, "members that had a say", w.get().Trip.Members, 10)
	})
}

func TestAHealthyMajorityThatPausesIsNotOutvoted(t *testing.T) {
	inBothModes(t, func(w *world) {
		healthy, sick := group("healthy", 3, calls("", 1, 0)), group("sick", 2, locallyOpen(calls("", 0, 12)))
		w.repeat(100*time.Millisecond, 4*time.Second, healthy...)
		w.send(sick...)
		w.send(healthy...)
		w.repeat(time.Second, 10*time.Second, sick...)
		Equal(w, "events", len(w.get().History), 0)
	})
}

func TestTheLongerRetryAfterWinsThoughItsCallBeganBeforeTheTrip(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.policy("cooldown=1s jitter_percent=0")
		first, inFlight := from("client-a", calls("a", 0, 30)), from("client-a", calls("a", 0, 0))
		first.RetryAfter = 1000
		view := w.send(first)
		Equal(w, "the first wait", view.Left, 1000)
		w.pass(200 * time.Millisecond)
		inFlight.Generation, inFlight.Late.Failures, inFlight.RetryAfter = view.Generation, 1, 20_000
		Equal(w, "the wait after the second failure", w.send(inFlight).Left, 20_000)
		w.pass(19 * time.Second)
		inFlight.RetryAfter = 500
		Equal(w, "the wait after a shorter one", w.send(inFlight).Left, 1000)
		_, decision := w.ask("b")
		Equal(w, "a call meanwhile", decision, state.Decision{Reason: state.RefusedOpen, RetryAfter: 1000})
	})
}

func TestAFixedPoolThatHangsOpensTheCircuit(t *testing.T) {
	// Healthy calls take 20 ms, so one is stuck after the shortest limit, 1 s. Eight are enough after 10/8 of the limit.
	for policy, limit := range map[string]time.Duration{"hang_after=off": time.Second, "hang_after=4s": 4 * time.Second} {
		t.Run(policy, func(t *testing.T) {
			inBothModes(t, func(w *world) {
				w.policy(policy)
				healthy, hung := calls("", 10, 0), calls("", 0, 0)
				healthy.Latency, hung.Running, hung.Stuck = state.Latency{30: 10}, 2, 2
				w.repeat(time.Second, 5*time.Second, group("web", 4, healthy)...)
				Equal(w, "the limit", w.Resolve(w.get().View).Policy.StuckAfter, limit.Milliseconds())
				w.pass(limit)
				if w.get().Policy()[state.HangAfter] > 0 { // each is also a failure, once
					timedOut := hung
					timedOut.Failures, timedOut.Run = 2, 2
					w.send(group("web", 4, timedOut)...)
				}
				Equal(w, "the time after the limit", w.timeUntilOpen(50*time.Millisecond, group("web", 4, hung)...), limit/4)
				trip := w.expect(state.Open).Trip
				Equal(w, "cause and stuck calls", fmt.Sprint(trip.Cause, " ", trip.Slow), "stuck_calls 8")
			})
		})
	}
}

func TestALocallyOpenVoteIsBackWithItsFirstReportAfterAWipe(t *testing.T) {
	inBothModes(t, func(w *world) {
		healthy, sick := group("web", 11, calls("", 5, 0)), from("client-sick", locallyOpen(calls("sick", 0, 12)))
		w.send(healthy...)
		generation := w.send(sick).Generation
		Must(w, w.client.FlushAll(w.ctx).Err())
		sick.Generation, sick.Failures, sick.Run = generation, 0, 0
		w.send(sick)
		Equal(w, "locally open", fmt.Sprint(w.expect(state.Closed).MemberList().LocallyOpen), "[sick]")
	})
}

func TestTheScriptsAndGoChooseTheSameMode(t *testing.T) {
	onBothServers(t, func(w *world) {
		for _, c := range []struct {
			code, file, live string
			adaptive         bool
		}{
			{adaptive: true},
			{code: "failure_percent=30 quorum_percent=40 slow_call=1s hang_after=5s max_wait=1s shadow=false", adaptive: true},
			{code: "cooldown=5s"}, {file: `"min_calls":5`}, {live: "ramp=0"}, {code: "adaptive=false"},
			{code: "cooldown=5s", file: `"adaptive":true`, adaptive: true},
			{code: "adaptive=true", live: "probes=2", adaptive: true},
			{file: `"adaptive":true`, live: "adaptive=false"},
		} {
			w.file(`{"dep":{` + c.file + `}}`)
			_, err := w.Heartbeat(w.ctx)
			Must(w, err)
			w.fresh()
			w.policy(c.live)
			r := calls("a", 0, 50)
			r.Policy = new(patch(w, c.code).Set)
			w.send(r)
			b := w.expect(state.Open)
			Equal(w, fmt.Sprintf("%+v: adaptive in Go", c), b.Policy()[state.Adaptive] == 1, c.adaptive)
			Equal(w, fmt.Sprintf("%+v: a trickle in place of a cooldown", c), b.Controller.Rate > 0 && b.EndsAt == 0, c.adaptive)
		}
	})
}

func TestHugeCountsCostTheEmbeddedStoreNoMemory(t *testing.T) {
	w := newWorld(t, "", Options{})
	w.policy("rate_limit=1000000000/s")
	r := from("client-a", calls("a", 60_000_000, 0))
	r.Wants = []state.Want{{Priority: state.Normal, Costs: []int64{1}, Offered: math.MaxInt64}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	w.send(r)
	runtime.ReadMemStats(&after)
	expectConsistent(t, w.hash("dep"), w.Now())
	if megabytes := (after.TotalAlloc - before.TotalAlloc) >> 20; megabytes > 200 {
		t.Fatalf("one report allocated %d MB", megabytes)
	}
}

func TestEvidenceFromBeforeTheCircuitClosedStaysVoid(t *testing.T) {
	inBothModes(t, func(w *world) {
		sick := group("web", 3, locallyOpen(calls("", 0, 30)))
		generation := w.send(sick...).Generation
		w.must(w.Reset(w.ctx, bob))
		for i := range sick {
			sick[i].Sequence = 1
		}
		Must(w, w.Report(w.ctx, sick, 0)[0].Err)
		Equal(w, "failing after a resend", w.failing(), "[]")
		for i := range sick {
			sick[i].Generation = generation
		}
		w.send(sick...)
		Equal(w, "locally open, by reports that were on their way", len(w.expect(state.Closed).MemberList().LocallyOpen), 0)
	})
}
