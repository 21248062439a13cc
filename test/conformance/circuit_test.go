package conformance

import (
	"fmt"
	"slices"
	"testing"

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
	f.declare("early", policy{"shadow": true})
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

func TestASickInstanceIsCutOffAlone(t *testing.T) {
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
			Eventually(t, sick.name+" votes", func() bool { return tap.heardFrom(sick, name).voted })
			b := s.Await(name, "lists the sick instance", func(b protocol.Breaker) bool { return slices.Equal(b.Members.Failing, []string{sick.name}) })
			Equal(t, "the fleet's state", b.State, state.Closed)
			for _, w := range healthy {
				w.makes(name, "success", 5)
			}
		}
	}
}

func TestAnAdaptiveFleetFallsToATrickleAndClimbsBack(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	// Each worker has a breaker that only its own calls can close again.
	own := func(w *worker) string { return "dep." + w.name }
	for _, owner := range f {
		name := own(owner)
		f.join(name, policy{"adaptive": true})
		Eventually(t, name+" opens", func() bool {
			for _, w := range f {
				w.call(name, "failure", 5)
			}
			return s.Peek(name).State == state.Open
		})
		for _, w := range f {
			w.awaitRefusal(name, "failure", "open")
			r := w.call(name, "failure", 300)
			Equal(t, fmt.Sprintf("%s keeps to a trickle, with %d calls of 300", w.name, r.Made), r.Made <= 150, true)
		}
	}
	Eventually(t, "every circuit closes", func() bool {
		closed := true
		for _, w := range f {
			w.call(own(w), "success", 20)
			closed = closed && s.Peek(own(w)).State == state.Closed
		}
		return closed
	})
	for _, owner := range f {
		f.awaitState(own(owner), state.Closed)
		owner.makes(own(owner), "success", 20)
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
