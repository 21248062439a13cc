package health_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

func timed(instance string, successes int64) state.Report {
	r := Calls(instance, successes, 0)
	r.Latency = state.Latency{10: successes}
	return r
}

func locallyOpen(instance string) state.Report {
	r := Counted(instance, state.Counts{Refused: 50})
	r.LocallyOpen = true
	return r
}

func refused(instance string, reason state.Reason, calls int64) state.Report {
	r := Counted(instance, state.Counts{Refused: calls})
	r.Refusals = map[state.Reason]int64{reason: calls}
	return r
}

// each sends the same reports at the start of each of some seconds.
func each(w *World, seconds int, reports ...state.Report) {
	for range seconds {
		w.Send(reports...)
		w.Pass(time.Second)
	}
}

type verdict struct {
	Health  protocol.Health
	Trouble protocol.Trouble
	Lost    float64
}

func TestHealthSaysWhetherCallsAreLostAndWhatHappensNext(t *testing.T) {
	redis := StartRedis(t)
	for _, c := range []struct {
		name string
		play func(*World)
		want verdict
		says []string
	}{
		{"no calls", func(*World) {}, verdict{protocol.Unknown, protocol.FewCalls, 0}, []string{"No call has finished in the last 30s"}},
		{"one failure and nothing else", func(w *World) { w.Send(Calls("a", 0, 1)) }, verdict{protocol.Unknown, protocol.FewCalls, 100}, []string{"1 of 1 call failed"}},
		{"two failures on a quiet breaker", func(w *World) { w.Send(Calls("a", 2, 2)) }, verdict{protocol.OK, "", 50}, []string{"2 of 4 calls failed"}},
		{"calls that have only just started", func(w *World) {
			w.Send(timed("a", 10), Counted("a", state.Counts{Started: 100}))
		}, verdict{protocol.OK, "", 0}, nil},
		{"a total outage", func(w *World) { w.Send(Calls("a", 0, 20)) },
			verdict{protocol.Down, protocol.Tripped, 100}, []string{"Every call but the probes is refused", "(timeout 20)", "Next probe in"}},
		{"an outage whose failures have aged", func(w *World) {
			w.SetPolicy("cooldown=5m")
			w.Send(Calls("a", 0, 20))
			each(w, 40, refused("a", state.RefusedOpen, 10))
		}, verdict{protocol.Down, protocol.Tripped, 100}, []string{"300 of 300 calls were lost in the last 30s: 0 failed, 300 refused", "opened at 2027-01-15 08:00:00 UTC: 20 of 20", "Steady: 0 of 10"}},
		{"a quiet breaker, two minutes after it tripped", func(w *World) {
			w.Send(Calls("a", 0, 20))
			w.Pass(2 * time.Minute)
		}, verdict{protocol.Down, protocol.Tripped, 100}, []string{"20 of 20 calls failed in the last 10m", "No call has finished for 1m59s"}},
		{"an overload whose callers have all stopped", func(w *World) {
			w.SetPolicy("adaptive=true")
			each(w, 3, Counted("a", state.Counts{Started: 1000, Successes: 1000}))
			w.Send(Calls("a", 0, 700))
			w.Send(Calls("a", 300, 0))
			Equal(w.T, "state", w.Read().State, state.HalfOpen)
			w.Pass(time.Minute)
		}, verdict{protocol.Unknown, protocol.FewCalls, 0}, []string{"It was degraded at the last count"}},
		{"an idle breaker, after an override", func(w *World) {
			w.Done(w.Force(w.T.Context(), w.By("bob", "drill"), state.Open, 4000))
			w.Pass(9 * time.Minute)
		}, verdict{protocol.Unknown, protocol.FewCalls, 0}, []string{"an override forced it open, and has ended", "The next call will probe"}},
		{"callers that have gone quiet", func(w *World) {
			w.Send(Calls("a", 70, 30))
			w.Pass(time.Minute)
		}, verdict{protocol.Unknown, protocol.FewCalls, 0}, []string{"It was degraded at the last count, 59s ago"}},
		{"two of four stopped calling long ago", func(w *World) {
			w.Send(Calls("a", 50, 0), Calls("b", 50, 0), Calls("c", 0, 12), Calls("d", 0, 12))
			each(w, 45, Calls("a", 50, 0), Calls("b", 50, 0), locallyOpen("c"), locallyOpen("d"))
		}, verdict{protocol.Degraded, protocol.CutOff, 50}, []string{"2 of 4 instances have stopped calling: c and d", "(timeout 24)", "Each tries again within about 1m"}},
		{"every call has just begun to hang", func(w *World) {
			w.Send(timed("a", 112))
			r := Counted("a", state.Counts{Started: 112})
			r.Running, r.Stuck = 112, 112
			w.Send(r)
		}, verdict{protocol.Degraded, protocol.Hanging, 50}, []string{"112 calls are stuck", "Calls are not finishing within 1s", "It opens if no call succeeds"}},
		{"no quorum", func(w *World) { w.Send(Calls("a", 5, 0), Calls("b", 4, 0), Calls("c", 0, 91)) },
			verdict{protocol.Degraded, protocol.AwaitsQuorum, 91}, []string{"91 of 100 calls failed", "1 of 3 instances: c", "more than 50% of instances"}},
		{"under min_calls", func(w *World) { w.Send(Calls("a", 0, 14)) },
			verdict{protocol.Down, protocol.AwaitsMinCalls, 100}, []string{"14 of 14 calls failed", "once 20 calls have finished"}},
		{"forced closed while all fail", func(w *World) {
			w.Done(w.Force(w.T.Context(), w.By("bob", "false alarm"), state.Closed, 0))
			w.Send(Calls("a", 0, 50))
		}, verdict{protocol.Down, protocol.ForcedClosed, 100}, []string{"50 of 50 calls failed", "Forced closed by bob", "until released"}},
		{"a brown-out that worsens", func(w *World) {
			each(w, 10, Calls("a", 85, 15))
			each(w, 5, Calls("a", 55, 45))
		}, verdict{protocol.Degraded, protocol.Failing, 25}, []string{"Getting worse: 55 of 100 calls a second succeed", "It opens at 50% failures"}},
		{"a brown-out that eases, but not enough", func(w *World) {
			each(w, 10, Calls("a", 85, 15))
			each(w, 50, Calls("a", 96, 4))
		}, verdict{protocol.Degraded, protocol.Failing, 4}, []string{"Steady: 96 of 100"}},
		{"as many failures, with no brown-out before", func(w *World) { each(w, 10, Calls("a", 96, 4)) }, verdict{protocol.OK, "", 4}, nil},
		{"a few more, which last", func(w *World) { each(w, 10, Calls("a", 94, 6)) }, verdict{protocol.Degraded, protocol.Failing, 6}, nil},
		{"ten a second are served, to callers that retry refusals", func(w *World) { each(w, 10, Calls("a", 10, 0), refused("b", state.RefusedBulkhead, 9990)) },
			verdict{protocol.Degraded, protocol.Refusing, 99.9}, []string{"Instances refused calls at their max_concurrent"}},
		{"the end of a ramp", func(w *World) { each(w, 2, Calls("a", 60, 0), refused("b", state.RefusedRamp, 40)) },
			verdict{protocol.Degraded, protocol.Refusing, 40}, []string{"Instances refused calls during the ramp, which has ended"}},
		{"refusals at the rate_limit", func(w *World) {
			w.SetPolicy("rate_limit=2/s")
			w.Send(Calls("a", 60, 0), refused("a", state.RefusedQuota, 40))
		}, verdict{protocol.OK, "", 0}, []string{"at its rate_limit of 2/s, which refused 40 calls"}},
		{"a ramp that the outage cuts short", func(w *World) {
			w.SetPolicy("ramp=2m cooldown=33s jitter_percent=0")
			w.Send(Calls("a", 0, 2000))
			w.Probe("a", true)
			w.Send(Calls("a", 9, 0), refused("a", state.RefusedRamp, 90))
		}, verdict{protocol.Degraded, protocol.Ramping, 90}, []string{"The ramp takes 33s and not the policy's 2m, since it never outlasts the outage"}},
		{"shadow mode", func(w *World) {
			w.SetPolicy("shadow=true")
			w.Send(Calls("a", 0, 20))
			r := Counted("a", state.Counts{Refused: 80, Stale: 80})
			r.Shadowed = state.Shadowed{Refused: 80, Successes: 50, Failures: 30}
			w.Send(r)
		}, verdict{protocol.Degraded, protocol.Tripped, 50}, []string{"would be refused", "let through 80 calls that would be refused, and 30 failed"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := NewWorld(t, redis.URL(), nil)
			w.Name = store.NewID()
			w.SetPolicy("adaptive=false")
			c.play(w)
			got := health.Assess(w.Read())
			Equal(t, got.Explanation, verdict{got.Health, got.Trouble, got.LostPercent}, c.want)
			Contains(t, got.Explanation, c.says...)
			// Lists, metrics and incidents read less of the breaker, and must agree.
			var glanced protocol.Condition
			Must(t, w.Glance(t.Context(), []string{w.Name}, func(b *store.Breaker) { glanced = health.Judge(b) }))
			got.Explanation, got.Answers, got.LosingSince, got.StuckAfter, got.Recent = "", protocol.Answers{}, time.Time{}, 0, protocol.Recent{}
			Equal(t, "at a glance", string(wire.JSON(glanced)), string(wire.JSON(got)))
		})
	}
}

func TestTheHeadlinePutsRealRefusalsFirstAndCountsThemAll(t *testing.T) {
	var h health.Headline
	h.Add("auth", protocol.Condition{Health: protocol.OK})
	Equal(t, "all well", h.Describe(), protocol.Headline{Health: protocol.OK, Text: "Nothing is down or degraded."})
	h.Add("email", protocol.Condition{Health: protocol.Degraded, Trouble: protocol.Tripped, Shadow: true})
	h.Add("twilio", protocol.Condition{Health: protocol.Down, Trouble: protocol.ForcedOpen})
	for i := range 153 {
		h.Add(fmt.Sprint("c", i), protocol.Condition{Health: protocol.Down, Trouble: protocol.Tripped})
	}
	Equal(t, "headline", h.Describe(), protocol.Headline{
		Health: protocol.Down, Text: "153 down: c0, c1, c2 and 150 more. 1 forced open: twilio. 1 failing in shadow mode: email.",
	})
}
