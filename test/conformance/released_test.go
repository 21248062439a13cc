package conformance

import (
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// The released service refuses a whole report for one field that it does not know.
func TestTheReleasedServiceIsSentOnlyWhatItTakes(t *testing.T) {
	Costly(t)
	t.Parallel()
	s := newReplica(t, BuildReleased(t), StartRedis(t)).start()
	f := connectFleet(t, s.URL)
	f.trip(s, "dep")
	for _, w := range f {
		name := "dep." + w.name
		fleet{w}.join(name, policy{"hang_after": hour, "probe_lease": hour, "cooldown": hour})
		s.halfOpen(name)
		fleet{w}.awaitState(name, state.HalfOpen)
		w.holdProbe(s, name)
		w.ask(command{Do: "finish", Name: name, Outcome: "failure", Kind: "quota"})
		s.AwaitState(name, state.Open)
	}
	f.awaitStatus("has no error", func(r reply) bool { return r.Connected && r.Error == "" })
	f.join("adaptive", policy{"adaptive": true})
	f.awaitStatus("says that adaptive mode is missing", func(r reply) bool { return r.Connected && strings.Contains(r.Error, "adaptive") })
}
