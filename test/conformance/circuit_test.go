package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestAMixedFleetTripsAndRecoversTogether(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	f.trip(s, "dep")
	Equal(t, "the members' policies conflict", s.Peek("dep").Conflict, nil)
	s.Change("POST", "dep/reset", "")
	f.awaitState("dep", state.Closed)
	for _, w := range f {
		Eventually(t, w.name+" has told its listener", func() bool {
			return slices.Equal(w.ask(command{Do: "state", Name: "dep"}).Changes, []state.State{state.Open, state.Closed})
		})
	}

	f.join("quick", policy{"min_calls": len(f), "window": hour, "cooldown": 200, "ramp": 0})
	for _, w := range f {
		w.makes("quick", "failure", 1)
	}
	s.AwaitState("quick", state.HalfOpen)
	f.awaitState("quick", state.HalfOpen)
	Eventually(t, "a probe closes the circuit", func() bool {
		for _, w := range f {
			w.call("quick", "success", 1)
		}
		return s.Peek("quick").State == state.Closed
	})
	Contains(t, s.Causes("quick"), "failure_percent cooldown_ended probe_succeeded")
	f.awaitState("quick", state.Closed)
	for _, w := range f {
		w.makes("quick", "success", 5)
	}
}

func TestOneCallInTheFleetIsTheProbe(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	for _, prober := range f {
		for outcome, want := range map[string]state.State{"success": state.Closed, "failure": state.Open, "ignored": state.HalfOpen} {
			name := prober.name + "." + outcome
			f.join(name, policy{"cooldown": hour, "probe_lease": hour, "ramp": 0})
			s.halfOpen(name)
			f.awaitState(name, state.HalfOpen)
			prober.holdProbe(s, name)
			for _, w := range f {
				// A worker whose request took too long probes for itself, as it should. That proves nothing here.
				Eventually(t, w.name+" leaves the probe to "+prober.name, func() bool { return w.call(name, "ignored", 3).Refused["half_open"] == 3 })
			}
			prober.finish(name, outcome)
			s.Await(name, "has the probe's result", func(b protocol.Breaker) bool { return b.State == want && len(b.Probes.InFlight) == 0 })
			f.awaitState(name, want)
		}
	}
}

func TestOverridesAndLiveEditsWin(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.Force("early", "open", "1h")
	f := connectFleet(t, s.URL)
	f.create("early", policy{"shadow": true})
	for _, w := range f {
		w.refuses("early", "forced_open")
	}

	f.trip(s, "dep")
	s.Change("PATCH", "dep/policy", `{"max_concurrent":1}`)
	s.Force("dep", "closed", "1h")
	f.awaitState("dep", state.Closed)
	for _, w := range f {
		w.makes("dep", "failure", 30)
		w.hold("dep")
		w.refuses("dep", "bulkhead")
		w.finish("dep", "success")
		w.makes("dep", "success", 1)
	}
	s.Force("dep", "open", "1s")
	f.awaitState("dep", state.HalfOpen)
}

func TestShadowModeDisarmsOnlyItsOwnProcess(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	for _, canary := range f {
		name, others := "dep."+canary.name, f.without(canary)
		others.trip(s, name)
		fleet{canary}.join(name, policy{"shadow": true})
		fleet{canary}.awaitState(name, state.Open)
		canary.makes(name, "failure", 3)
		canary.flush()
		for _, w := range others {
			w.refuses(name, "open")
		}
	}
}

func TestASickInstanceIsStoppedAlone(t *testing.T) {
	t.Parallel()
	s := startService(t)
	tap := startTap(t, s)
	f := connectFleet(t, tap.URL)
	for mode, p := range map[string]policy{"window": {"min_calls": 5, "window": hour, "cooldown": hour}, "adaptive": {"adaptive": true}} {
		for _, sick := range f {
			name, healthy := mode+"."+sick.name, f.without(sick)
			f.join(name, p)
			for _, w := range healthy {
				w.makes(name, "success", 2)
				w.flush()
			}
			sick.awaitRefusal(name, "failure", "local_open")
			Eventually(t, sick.name+" says so", func() bool { return tap.heardFrom(sick, name).locallyOpen })
			b := s.Await(name, "lists the sick instance", func(b protocol.Breaker) bool { return slices.Equal(b.Members.Failing, []string{sick.name}) })
			Equal(t, "the fleet's state", b.State, state.Closed)
			for _, w := range healthy {
				w.makes(name, "success", 5)
			}
		}
	}
}

// This is the README's program: calls that all fail, on a breaker with no policy.
func TestWithNoPolicyEachLanguageTripsKeepsToATrickleAndRecovers(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	// Each worker has a breaker that only its own calls can open and close.
	own := func(w *worker) string { return "dep." + w.name }
	for _, w := range f {
		fleet{w}.create(own(w), policy{})
		between(t, "the calls of 100 that "+w.name+" made", w.call(own(w), "failure", 100).Made, 12, 30)
		Equal(t, "the mode", s.AwaitState(own(w), state.Open).Mode, "adaptive")
		w.awaitRefusal(own(w), "failure", "open")
	}
	// Trying again at once after each refusal gets no more through than patience would.
	for w, got := range f.load(2*time.Second, func(w *worker) command { return calls(own(w), "failure", 200) }) {
		between(t, fmt.Sprint("the trickle of ", w.name, ", which refused ", got.refused), got.made, 0, got.most(4))
	}
	Eventually(t, "every circuit closes", func() bool {
		closed := true
		for _, w := range f {
			w.call(own(w), "success", 1)
			closed = closed && s.Peek(own(w)).State == state.Closed
		}
		return closed
	})
	for _, w := range f {
		fleet{w}.awaitState(own(w), state.Closed)
		w.makes(own(w), "success", 100)
	}
}

func TestAFixedPoolThatHangsOpensTheCircuit(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]policy{"no policy": {}, "hang_after": {"hang_after": 300}, "window mode": {"hang_after": 300, "cooldown": hour}} {
		t.Run(name, func(t *testing.T) {
			if len(p) == 0 { // a call is stuck only after 10 s
				Costly(t)
			}
			t.Parallel()
			s := startService(t)
			f := connectFleet(t, s.URL)
			f.join("dep", p)
			for _, w := range f {
				w.hold("dep")
				w.hold("dep")
			}
			s.AwaitState("dep", state.Open)
			f.awaitState("dep", state.Open)
		})
	}
}

func TestSlowSuccessesBesideQuickOnesRefuseNothing(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	own := func(w *worker) string { return "dep." + w.name }
	quickCalls := func(d time.Duration) {
		for w, got := range f.load(d, func(w *worker) command { return calls(own(w), "success", 1) }) {
			Equal(t, "the refusals of "+w.name, fmt.Sprint(got.refused), "map[]")
		}
	}
	for _, w := range f {
		fleet{w}.join(own(w), policy{})
	}
	quickCalls(2 * time.Second)
	for range 30 {
		for _, w := range f {
			Equal(t, "a slow call of "+w.name+" is made", w.ask(command{Do: "start", Name: own(w)}).Made, 1)
			w.makes(own(w), "success", 1)
		}
	}
	quickCalls(4 * time.Second)
	for _, w := range f {
		w.finish(own(w), "success")
		w.flush()
		w.makes(own(w), "success", 10)
		Equal(t, "the history", s.Causes(own(w)), "")
	}
}

func TestTwoProcessesWithOneInstanceNameAreBothHeard(t *testing.T) {
	t.Parallel()
	s := startService(t)
	for _, l := range presentLanguages(t) {
		name, env := "dep."+l.name, []string{"BREAKERD_SERVER=" + s.URL}
		sick, healthy := startWorker(t, l.name, l.worker(t), env), startWorker(t, l.name, l.worker(t), env)
		fleet{sick, healthy}.awaitStatus("is connected", isConnected)
		fleet{sick, healthy}.join(name, policy{"min_calls": 5, "window": hour, "cooldown": hour})
		healthy.makes(name, "success", 2)
		healthy.flush()
		sick.awaitRefusal(name, "failure", "local_open")
		for _, w := range []*worker{sick, healthy, sick, healthy} {
			w.call(name, "success", 1)
			w.flush()
			b := s.Peek(name)
			Equal(t, "the state, members and locally open ones of "+name, fmt.Sprintln(b.State, b.Members.Count, b.Members.CutOff), fmt.Sprintf("closed 2 [%s]\n", l.name))
		}
	}
}

func TestTheLongerRetryAfterWinsThoughItsCallWasInFlightAtTheTrip(t *testing.T) {
	t.Parallel()
	s := startService(t)
	for _, w := range connectFleet(t, s.URL) {
		for mode, p := range map[string]policy{"window": {"consecutive_failures": 1, "cooldown": 1000}, "adaptive": {}} {
			name := mode + "." + w.name
			fleet{w}.join(name, p)
			w.hold(name)
			w.ask(command{Do: "call", Name: name, Count: 30, Outcome: "failure", RetryAfter: 1000})
			s.AwaitState(name, state.Open)
			w.flush()
			w.ask(command{Do: "finish", Name: name, Outcome: "failure", RetryAfter: 50_000})
			w.flush()
			b := s.Peek(name)
			between(t, "the wait of "+name+", which is "+string(b.State), int(b.NextProbe), 20_000, 50_000)
			w.refuses(name, "open")
		}
	}
}

func TestRetryAfterIsAFloorOnTheCooldown(t *testing.T) {
	t.Parallel()
	s := startService(t)
	for _, w := range connectFleet(t, s.URL) {
		name := "dep." + w.name
		fleet{w}.join(name, policy{"min_calls": 1, "cooldown": 1000, "max_cooldown": hour})
		w.ask(command{Do: "call", Name: name, Count: 1, Outcome: "failure", RetryAfter: hour / 2})
		Equal(t, "the cooldown of "+name, s.AwaitState(name, state.Open).Trip.Cooldown, hour/2)
	}
}
