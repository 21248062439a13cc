package conformance

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// The service is upgraded first, so for a time it has the clients of the last release.
func TestTheReleasedGoClientObeysThisService(t *testing.T) {
	Costly(t)
	t.Parallel()
	argv := []string{filepath.Join(BuildReleased(t, "test/conformance/goworker"), "goworker")}
	for mode, p := range map[string]policy{"window": {"cooldown": 1000, "ramp": 0}, "adaptive": {"adaptive": true}, "no policy": {}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := startService(t)
			var f fleet
			for i := range 3 {
				f = append(f, startWorker(t, fmt.Sprint("released-", i), argv, []string{"BREAKERD_SERVER=" + s.URL}))
			}
			f.awaitStatus("is connected", isConnected)
			f.join("dep", p)
			f.obeyAnOutageAndOverrides(s)
			f.awaitStatus("has no error", func(r reply) bool { return r.Connected && r.Error == "" })
		})
	}
}

func (f fleet) obeyAnOutageAndOverrides(s *replica) {
	callUntil := func(outcome string, want state.State) {
		Eventually(s.T, "the circuit is "+string(want), func() bool {
			for _, w := range f {
				w.call("dep", outcome, 1)
			}
			return s.Peek("dep").State == want
		})
	}
	for _, w := range f {
		w.makes("dep", "success", 20)
	}
	callUntil("failure", state.Open)
	// To that client an open circuit with no time left is half-open, so it gets an adaptive trickle by asking for probes.
	for _, w := range f {
		Eventually(s.T, w.name+" has heard of the trip", func() bool { return w.ask(command{Do: "state", Name: "dep"}).State != state.Closed })
	}
	for w, got := range f.load(2*time.Second, func(*worker) command { return calls("dep", "failure", 20) }) {
		// If a busy machine makes one request late, that client goes by its own circuit until the fleet's changes.
		if !strings.Contains(w.log.String(), "asking to probe") {
			between(w.t, "the trickle of "+w.name, got.made, 0, got.most(6))
		}
	}
	callUntil("success", state.Closed)
	f.awaitState("dep", state.Closed)
	for _, w := range f {
		w.makes("dep", "success", 100)
	}

	s.Force("dep", "open", "1h")
	f.awaitState("dep", state.Open)
	for _, w := range f {
		w.refuses("dep", "forced_open")
	}
	s.Force("dep", "closed", "1h")
	f.awaitState("dep", state.Closed)
	for _, w := range f {
		w.makes("dep", "failure", 100)
	}
}
