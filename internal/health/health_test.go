package health_test

import (
	"fmt"
	"testing"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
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

type verdict struct {
	Health  protocol.Health
	Trouble protocol.Trouble
	Lost    float64
}

func TestHealthSaysWhetherCallsAreLostAndWhatHappensNext(t *testing.T) {
	for _, c := range []struct {
		name string
		play func(*World)
		want verdict
		says []string
	}{
		{"one failure on a quiet breaker", func(w *World) { w.Send(Calls("a", 0, 1)) }, verdict{protocol.OK, "", 100}, []string{"1 of 1 call failed"}},
		{"calls that have only just started", func(w *World) {
			w.Send(timed("a", 10), Counted("a", state.Counts{Started: 100}))
		}, verdict{protocol.OK, "", 0}, nil},
		{"a total outage", func(w *World) { w.Send(Calls("a", 0, 20)) },
			verdict{protocol.Down, protocol.Tripped, 100}, []string{"Every call but the probes is refused", "(timeout 20)", "Next probe in"}},
		{"two of four are locally open", func(w *World) { w.Send(Calls("a", 50, 0), Calls("b", 50, 0), locallyOpen("c"), locallyOpen("d")) },
			verdict{protocol.Degraded, protocol.CutOff, 50}, []string{"2 of 4 instances have stopped calling: c and d"}},
		{"every call hangs", func(w *World) {
			w.Send(timed("a", 112))
			r := Counted("a", state.Counts{Started: 112})
			r.Running, r.Stuck = 112, 112
			w.Send(r)
		}, verdict{protocol.Degraded, protocol.Hanging, 50}, []string{"Calls are not finishing: 112 have run for over 1s", "It opens if no call succeeds"}},
		{"no quorum", func(w *World) { w.Send(Calls("a", 5, 0), Calls("b", 4, 0), Calls("c", 0, 91)) },
			verdict{protocol.Degraded, protocol.AwaitsQuorum, 91}, []string{"91 of 100 calls failed", "1 of 3 instances: c", "more than 50% of instances"}},
		{"under min_calls", func(w *World) { w.Send(Calls("a", 0, 14)) },
			verdict{protocol.Degraded, protocol.AwaitsMinCalls, 100}, []string{"14 of 14 calls failed", "once 20 calls have finished"}},
		{"slow calls", func(w *World) {
			w.SetPolicy("slow_call=1s slow_percent=50")
			w.Send(Counted("a", state.Counts{Started: 9, Successes: 9, Slow: 9}))
		}, verdict{protocol.Degraded, protocol.AwaitsMinCalls, 0}, []string{"9 of 9 calls ran slow"}},
		{"forced closed while all fail", func(w *World) {
			w.Done(w.Force(w.T.Context(), w.By("bob", "false alarm"), state.Closed, 0))
			w.Send(Calls("a", 0, 50))
		}, verdict{protocol.Degraded, protocol.ForcedClosed, 100}, []string{"50 of 50 calls failed", "Forced closed by bob", "until released"}},
		{"a third fail", func(w *World) { w.Send(Calls("a", 70, 30)) }, verdict{protocol.Degraded, protocol.Failing, 30}, []string{"It opens at 50% failures"}},
		{"refusals at max_concurrent", func(w *World) { w.Send(Counted("a", state.Counts{Started: 60, Successes: 60, Refused: 40})) },
			verdict{protocol.Degraded, protocol.Refusing, 40}, []string{"Instances refused 40 of 100 calls"}},
		{"refusals at the rate_limit", func(w *World) {
			w.SetPolicy("rate_limit=2/s")
			r := Counted("a", state.Counts{Started: 60, Successes: 60, Refused: 40})
			r.Refusals = map[state.Reason]int64{state.RefusedQuota: 40}
			w.Send(r)
		}, verdict{protocol.OK, "", 0}, []string{"at its rate_limit of 2/s, which refused 40 calls"}},
		{"a ramp that the outage cuts short", func(w *World) {
			w.SetPolicy("ramp=2m cooldown=33s jitter_percent=0")
			w.Send(Calls("a", 0, 2000))
			w.Probe("a", true)
		}, verdict{protocol.Degraded, protocol.Ramping, 0}, []string{"The ramp takes 33s and not the policy's 2m, since it never outlasts the outage"}},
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
			w := NewWorld(t, "", nil)
			w.SetPolicy("adaptive=false")
			c.play(w)
			got := health.Assess(w.Read())
			Equal(t, got.Explanation, verdict{got.Health, got.Trouble, got.LostPercent}, c.want)
			Contains(t, got.Explanation, c.says...)
			// Lists, metrics and incidents read less of the breaker, and must agree.
			var glanced protocol.Condition
			Must(t, w.Glance(t.Context(), []string{w.Name}, func(b *store.Breaker) { glanced = health.Judge(b) }))
			got.Explanation = ""
			Equal(t, "at a glance", glanced, got)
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
		Health: protocol.Down, Text: "c0, c1, c2 and 150 more are down. twilio is forced open. email is in trouble in shadow mode, which refuses nothing.",
	})
}
