package conformance

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// strikes are the ways in which a process fails. Each returns the way to bring it back.
var strikes = map[string]func(*Process) (heal func()){
	"killed": func(p *Process) func() {
		p.Kill()
		return func() { p.Start() }
	},
	"frozen": func(p *Process) func() {
		p.Signal(syscall.SIGSTOP)
		return func() { p.Signal(syscall.SIGCONT) }
	},
}

func TestTheFleetRidesOutAFault(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"the service", "Redis"} {
		for fault, strike := range strikes {
			t.Run(victim+" is "+fault, func(t *testing.T) {
				t.Parallel()
				store := StartRedis(t)
				s := newReplica(t, bin, store).start()
				s.Force("forced", "open", "1h")
				s.halfOpen("probing")
				f := connectFleet(t, s.URL)
				for _, name := range []string{"healthy", "forced", "probing"} {
					f.join(name, policy{"ramp": 0})
				}
				heal := strike(map[string]*Process{"the service": s.Process, "Redis": store.Process}[victim])
				f.rideOut()
				heal()
				s.AwaitReady()
				f.awaitStatus("has rejoined", isConnected)
				s.AwaitMembers("healthy", len(f))
				f.awaitStatus("has no error", func(r reply) bool { return r.Error == "" })
				f.trip(s, "afterwards")
			})
		}
	}
}

// rideOut checks that healthy calls go on while the workers find that they are disconnected, and that local circuits then decide.
func (f fleet) rideOut() {
	f.awaitStatus("is disconnected, and says why", func(r reply) bool {
		for _, w := range f {
			w.makes("healthy", "success", 1)
		}
		return !r.Connected && r.Error != ""
	})
	f.create("failing", policy{"min_calls": 4, "cooldown": hour})
	for _, w := range f {
		w.refuses("forced", "forced_open")
		w.makes("probing", "success", 3)
		// Half is enough only at the policy's own threshold.
		w.makes("failing", "success", 2)
		w.makes("failing", "failure", 2)
		w.refuses("failing", "local_open")
	}
}

func TestTheFleetMovesToAnotherReplica(t *testing.T) {
	t.Parallel()
	for fault, strike := range strikes {
		t.Run("the first is "+fault, func(t *testing.T) {
			t.Parallel()
			store := StartRedis(t)
			first, second := newReplica(t, bin, store).start(), newReplica(t, bin, store).start()
			f := connectFleet(t, first.URL+","+second.URL)
			f.join("dep", counting())
			strike(first.Process)
			for _, w := range f {
				w.makes("dep", "success", 5)
			}
			// The first report to reach the second replica is all that it hears of this one.
			f.create("new", policy{"adaptive": true, "failure_percent": 77})
			for _, w := range f {
				w.ask(command{Do: "call", Name: "new", Count: 1, Outcome: "failure", Kind: "quota"})
			}
			f.awaitStatus("follows the second", func(r reply) bool { return r.Connected && r.Server == second.URL })
			Eventually(t, "the calls are counted once", func() bool { return second.Peek("dep").Window.Successes == int64(5*len(f)) })
			b := second.Await("new", "has the failures", func(b protocol.Breaker) bool { return b.Window.Failures == int64(len(f)) })
			Equal(t, "their kinds", b.Window.Kinds.String(), fmt.Sprint("quota ", len(f)))
			Contains(t, b.Policy.String(), "failure_percent=77", "adaptive=true")
			f.trip(second, "afterwards")
		})
	}
}

func TestALocallyOpenInstanceIsHeardAgainAfterARestart(t *testing.T) {
	t.Parallel()
	store := StartRedis(t)
	s := newReplica(t, bin, store).start()
	f := connectFleet(t, s.URL)
	for _, sick := range f {
		name := "dep." + sick.name
		f.join(name, policy{"min_calls": 5, "window": hour, "cooldown": hour})
		for _, w := range f.without(sick) {
			w.makes(name, "success", 2)
			w.flush()
		}
		sick.awaitRefusal(name, "failure", "local_open")
		sick.flush()
	}
	s.Kill()
	store.Run("FLUSHALL")
	s.start()
	for _, sick := range f {
		name := "dep." + sick.name
		s.Await(name, "lists the sick instance", func(b protocol.Breaker) bool {
			sick.refuses(name, "local_open")
			for _, w := range f.without(sick) {
				w.makes(name, "success", 1)
			}
			return slices.Equal(b.Members.CutOff, []string{sick.name})
		})
	}
}

func TestALimitedFleetKeepsToItsRateWithoutTheService(t *testing.T) {
	Costly(t)
	t.Parallel()
	for fault, strike := range strikes {
		t.Run("which is "+fault, func(t *testing.T) {
			t.Parallel()
			const limit = 30
			s := startService(t)
			f := connectFleet(t, s.URL)
			f.join("quota", policy{"rate_limit": fmt.Sprint(limit, "/s")})
			f.join("recovering", policy{})
			hammer := func(*worker) command { return calls("quota", "success", 5) }
			f.load(2*time.Second, hammer)
			s.halfOpen("recovering")
			f.awaitState("recovering", state.HalfOpen)
			for _, w := range f {
				w.call("recovering", "ignored", 10)
				w.flush()
			}
			strike(s.Process)

			got := f.load(3*time.Second, hammer)
			total := got.total()
			between(t, "the fleet's calls", total.made, limit, total.most(1.2*limit))
			for w, part := range got {
				between(t, "the calls of "+w.name, part.made, 3, total.made)
				// The limit is 250 ms, which a busy machine can stretch. Waiting for a report to fail would take 2 s.
				between(t, "the longest wait of "+w.name+", in ms", int(part.longest.Milliseconds()), 0, 1500)
			}

			succeed := func(*worker) command { return calls("recovering", "success", 5) }
			first := f.load(time.Second, succeed)
			for w, part := range first {
				between(t, "the first calls of "+w.name+" on a recovering dependency", part.made, 0, part.most(4))
			}
			Eventually(t, "each worker's rate rises as its calls succeed", func() bool {
				risen := true
				for w, part := range f.load(time.Second, succeed) {
					risen = risen && part.made >= first[w].made+3
				}
				return risen
			})
		})
	}
}

func TestStandingOverridesCoverNewNamesAndStartWithoutTheService(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	f.join("later", policy{})
	f.join("hooks:old", policy{})
	s.Stand(`"match":"hooks:*","state":"open"`)
	s.Stand(`"match":"hooks:own*","state":"closed"`)
	s.Stand(`"match":"later","state":"open","starts_at":"in 10s"`)
	// Once a new name's first call is refused for this one, the snapshot that has them all has come.
	s.Stand(`"match":"marker*","state":"open"`)
	for _, w := range f {
		Eventually(t, w.name+" has the overrides", func() bool {
			name := fmt.Sprint("marker", time.Now().UnixNano())
			fleet{w}.create(name, policy{})
			return w.call(name, "success", 1).Made == 0
		})
	}
	s.Kill()
	f.create("hooks:new", policy{"shadow": true})
	f.create("hooks:own", policy{})
	for _, w := range f {
		w.refuses("hooks:old", "forced_open")
		w.refuses("hooks:new", "forced_open")
		w.makes("hooks:own", "failure", 30)
	}
	// Asking for the state is no call, so only the client's timer can start it.
	f.awaitState("later", state.Open)
}

func TestAClientStartsWithoutTheService(t *testing.T) {
	t.Parallel()
	s := newReplica(t, bin, StartRedis(t))
	f := startFleet(t, s.URL)
	f.create("dep", policy{})
	for _, w := range f {
		w.makes("dep", "success", 3)
	}
	s.start().Force("dep", "open", "1h")
	f.awaitState("dep", state.Open)
}
