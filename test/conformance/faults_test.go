package conformance

import (
	"fmt"
	"syscall"
	"testing"
	"time"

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

// rideOut checks that healthy calls go on while the workers find that they are cut off, and that local circuits then decide.
func (f fleet) rideOut() {
	f.awaitStatus("is cut off, and says why", func(r reply) bool {
		for _, w := range f {
			w.makes("healthy", "success", 1)
		}
		return !r.Connected && r.Error != ""
	})
	f.declare("failing", policy{"min_calls": 4, "cooldown": hour})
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
			f.awaitStatus("follows the second", func(r reply) bool { return r.Connected && r.Server == second.URL })
			Eventually(t, "the calls are counted once", func() bool { return second.Peek("dep").Window.Successes == int64(5*len(f)) })
			f.trip(second, "afterwards")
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
			fleet{w}.declare(name, policy{})
			return w.call(name, "success", 1).Made == 0
		})
	}
	s.Kill()
	f.declare("hooks:new", policy{"shadow": true})
	f.declare("hooks:own", policy{})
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
	f.declare("dep", policy{})
	for _, w := range f {
		w.makes("dep", "success", 3)
	}
	s.start().Force("dep", "open", "1h")
	f.awaitState("dep", state.Open)
}
