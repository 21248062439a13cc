package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestARateLimitHoldsAcrossTheFleetAndServesCriticalCallsFirst(t *testing.T) {
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	for _, first := range f {
		// The critical calls take at most 50 a second, at one each loadPause, and so fit. An equal part would be 20.
		const limit = 60
		name := "dep." + first.name
		f.join(name, policy{"rate_limit": fmt.Sprint(limit, "/s"), "max_wait": 5000})
		got := f.load(2500*time.Millisecond, func(w *worker) command {
			if w == first {
				return command{Do: "call", Name: name, Outcome: "success", Count: 1, Priority: "critical"}
			}
			return command{Do: "call", Name: name, Outcome: "success", Count: 1, Cost: 4, Priority: "background"}
		})
		total := got.total()
		background := total.made - got[first].made
		between(t, "the permits spent", got[first].made+4*background, limit, total.most(limit))
		between(t, "the background calls", background, 1, total.made)
		Equal(t, "the critical calls that "+first.name+" had refused", fmt.Sprint(got[first].refused), "map[]")
		Equal(t, "the state and history", fmt.Sprint(s.Peek(name).State, s.Causes(name)), "closed")
	}
}

func TestRetryingRefusalsGainsNoPermits(t *testing.T) {
	Costly(t)
	t.Parallel()
	s := startService(t)
	f := connectFleet(t, s.URL)
	for _, greedy := range f {
		name := "dep." + greedy.name
		f.join(name, policy{"rate_limit": "20/s"})
		offer := func(w *worker) command { return calls(name, "success", map[bool]int{true: 20, false: 2}[w == greedy]) }
		f.load(time.Second, offer) // until the limit is first reached, whoever comes first may have all of it
		got := f.load(5*time.Second, offer)
		total := got.total()
		between(t, "the fleet's calls", total.made, 40, total.most(20))
		// Its turns come to a third, give or take chance. By its calls it would have five sixths.
		between(t, fmt.Sprint("the part of ", greedy.name, " in ", total.made, " calls"), got[greedy].made, 1, total.made*3/5)
		Equal(t, "refusals for rate_limit", got[greedy].refused["rate_limit"] > 0, true)
	}
}

func TestWaitersAreServedInTurnOrFreedByAnOverride(t *testing.T) {
	t.Parallel()
	s := startService(t)
	tap := startTap(t, s)
	f := connectFleet(t, tap.URL)
	f.join("dep", policy{"rate_limit": "100/s", "max_wait": hour})
	began := time.Now()
	for _, w := range f {
		w.send(command{Do: "call", Name: "dep", Outcome: "success", Count: 10, Cost: 10})
	}
	for _, w := range f {
		Equal(t, "the calls of "+w.name, w.receive().Made, 10)
	}
	between(t, "the permits spent", 100*len(f), 0, tally{took: time.Since(began)}.most(100))

	f.join("spent", policy{"rate_limit": "1/m", "max_wait": hour})
	f[0].makes("spent", "success", 1)
	for _, w := range f {
		w.send(command{Do: "start", Name: "spent"})
	}
	for _, w := range f {
		Eventually(t, w.name+" has asked", func() bool { return tap.heardFrom(w, "spent").waited > map[bool]int{true: 1}[w == f[0]] })
	}
	s.Force("spent", "open", "1h")
	for _, w := range f {
		Equal(t, "the waiting call of "+w.name, fmt.Sprint(w.receive().Refused), "map[forced_open:1]")
	}
}

func TestALimitFromTheServiceAppliesAndBadTermsSayWhatToWrite(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.Change("PATCH", "dep/policy?create=true", `{"rate_limit":"100/h"}`)
	f := connectFleet(t, s.URL)
	f.join("dep", policy{})
	for _, w := range f {
		Contains(t, w.ask(command{Do: "breaker", Name: "bad", Policy: policy{"rate_limit": "20"}}).Error, `"20/s"`)
		for advice, c := range map[string]command{
			"write a whole number": {Cost: -1}, "allows only 100": {Cost: 101}, "write critical, normal or background": {Priority: "urgent"},
		} {
			c.Do, c.Name, c.Outcome, c.Count = "call", "dep", "failure", 1
			Contains(t, w.ask(c).Error, advice)
		}
		w.flush()
	}
	Equal(t, "what was counted", s.Peek("dep").Window.Counts, state.Counts{})
	costly := command{Do: "call", Name: "dep", Outcome: "success", Count: 1, Cost: 60}
	Eventually(t, "one costly call is made", func() bool { return f[0].ask(costly).Made == 1 })
	for _, w := range f {
		Equal(t, "a second by "+w.name, fmt.Sprint(w.ask(costly).Refused), "map[rate_limit:1]")
	}
}

// The service's permits would come on top of those that it gives itself.
func TestAClientWithNoStreamAsksForNoPermits(t *testing.T) {
	t.Parallel()
	tap := startTap(t, startService(t))
	tap.streamless.Store(true)
	f := startFleet(t, tap.URL)
	f.create("dep", policy{"rate_limit": "1000/s"})
	for _, w := range f {
		Eventually(t, "the service hears of a call by "+w.name, func() bool {
			w.call("dep", "success", 1)
			w.ask(command{Do: "flush"})
			return tap.heardFrom(w, "dep").successes > 0
		})
		Equal(t, "the wants of "+w.name, tap.heardFrom(w, "dep").wants, 0)
	}
}
