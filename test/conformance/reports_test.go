package conformance

import (
	"syscall"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// counting is a policy under which nothing trips, and nothing leaves the window.
func counting() policy { return policy{"window": hour, "min_calls": 1_000_000} }

func TestOutcomesAndKindsCountOnceThoughAReplyIsLost(t *testing.T) {
	t.Parallel()
	s := startService(t)
	tap := startTap(t, s)
	f := connectFleet(t, tap.URL)
	f.join("dep", counting())
	for _, w := range f {
		tap.loseNextReply(w)
		w.makes("dep", "success", 7)
		w.makes("dep", "ignored", 1)
		w.ask(command{Do: "call", Name: "dep", Count: 3, Outcome: "failure", Kind: "quota"})
		w.ask(command{Do: "call", Name: "dep", Count: 1, Outcome: "failure", Kind: "no label: password=hunter2"})
		w.makes("dep", "failure", 1)
		w.flush()
		h := tap.heardFrom(w, "dep")
		Equal(t, "the counts of "+w.name, h.counts, counts{started: 13, successes: 7, failures: 5, ignored: 1})
		Equal(t, "the kinds of "+w.name, h.kinds.String(), "quota 3, other 2")
		Equal(t, "the calls that "+w.name+" timed", h.timed, 7)
		Equal(t, w.name+" sent a report again", h.resent > 0, true)
	}
	n := int64(len(f))
	Equal(t, "the fleet's counts", s.Peek("dep").Window.Counts, state.Counts{Started: 13 * n, Successes: 7 * n, Failures: 5 * n, Ignored: n})
}

func TestACallThatHangsFailsOnceWhileItRuns(t *testing.T) {
	t.Parallel()
	s := startService(t)
	tap := startTap(t, s)
	f := connectFleet(t, tap.URL)
	p := counting()
	p["hang_after"] = 200
	f.join("dep", p)
	for _, w := range f {
		w.hold("dep")
	}
	s.Await("dep", "counts the hung calls", func(b protocol.Breaker) bool { return b.Window.Failures == int64(len(f)) })
	for _, w := range f {
		w.finish("dep", "success")
		w.flush()
		h := tap.heardFrom(w, "dep")
		Equal(t, "the counts of "+w.name, h.counts, counts{started: 1, failures: 1})
		Equal(t, "the kinds of "+w.name, h.kinds.String(), "hang 1")
	}
}

func TestNothingIsLostByAProcessThatFlushesOrExits(t *testing.T) {
	t.Parallel()
	s := startService(t)
	tap := startTap(t, s)
	f := connectFleet(t, tap.URL)
	f.join("dep", counting())
	var failures int64
	for _, w := range f {
		w.makes("dep", "failure", 3)
		w.flush()
		Must(t, w.process.Process.Signal(syscall.SIGSTOP))
		failures += 3
		Equal(t, "the failures after "+w.name+" is frozen", s.Peek("dep").Window.Failures, failures)
		Must(t, w.process.Process.Signal(syscall.SIGCONT))

		w.makes("dep", "failure", 2)
		w.exit()
		failures += 2
		s.Await("dep", "has the last calls of "+w.name, func(b protocol.Breaker) bool { return b.Window.Failures == failures })
		Equal(t, w.name+" said that it was leaving", tap.heardFrom(w, "dep").left, true)
	}
}
