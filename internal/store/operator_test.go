package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

var dep = Target{Name: "dep", Create: true, Note: state.Note{Actor: "oncall", Token: "ops", Reason: "maintenance"}}

func (w *world) force(to state.State, length time.Duration) {
	w.Helper()
	_, err := w.Force(w.ctx, dep, to, length.Milliseconds())
	Must(w, err)
}

func TestForcedOpenHoldsUntilItExpires(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("shadow=true")
		w.trip()
		w.endCooldown()
		lease := w.probe("a")
		w.force(state.Open, time.Hour)
		w.pass(time.Hour - time.Millisecond)
		w.settle(lease, success)
		_, decision := w.ask("a")
		Equal(w, "decision", decision, state.Decision{Reason: state.RefusedForced, RetryAfter: 1})
		_, resetErr := w.Reset(w.ctx, dep)
		_, deleteErr := w.Delete(w.ctx, dep)
		Equal(w, "reset and delete are refused", errors.Is(resetErr, ErrForced) && errors.Is(deleteErr, ErrForced), true)
		Equal(w, "note", w.get().Note, dep.Note)
		w.pass(time.Millisecond)
		Equal(w, "cause", w.expect(state.HalfOpen).History[0].Cause, state.OverrideExpired)
	})
}

func TestForcedClosedCountsAndEndsEmpty(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.force(state.Closed, 0)
		w.send(calls("a", 0, 100))
		Equal(w, "failures", w.expect(state.Closed).Sum().Failures, 100)
		b, err := w.Release(w.ctx, dep)
		Must(w, err)
		Equal(w, "window", b.Sum(), state.Counts{})
	})
}

func TestARollingDeployShowsOnePolicyAndKeepsTheState(t *testing.T) {
	onBothServers(t, func(w *world) {
		declare := func(policy string) {
			w.send(state.Report{Caller: state.Caller{Instance: "a"}, Entry: state.Entry{Policy: new(patch(w, policy).Set)}})
		}
		declare("cooldown=1h min_calls=5")
		w.trip()
		w.policy("failure_percent=90")
		for range 5 {
			declare("cooldown=1h min_calls=7")
			Equal(w, "min_calls", w.expect(state.Open).Policy()[state.MinCalls], 5)
			w.pass(20 * time.Second)
			declare("cooldown=1h min_calls=5")
		}
		Equal(w, "conflict", w.get().Conflict, patch(w, "cooldown=1h min_calls=7").Set)
		w.pass(time.Minute)
		declare("")
		Equal(w, "policy", w.expect(state.Open).Policy(), state.Resolve(patch(w, "failure_percent=90 adaptive=false").Set))
	})
}

func TestHistoryIsCapped(t *testing.T) {
	onBothServers(t, func(w *world) {
		for i := range 120 {
			w.pass(time.Second)
			w.policy(fmt.Sprint("min_calls=", i+1))
		}
		history := w.get().History
		Equal(w, "events", len(history), 100)
		Equal(w, "span", history[0].At-history[99].At, 99_000)
	})
}

func TestOnlyIdleBreakersWithNothingToKeepExpire(t *testing.T) {
	onBothServers(t, func(w *world) {
		expires := func() bool { return w.client.PTTL(w.ctx, w.keys.breaker("dep")).Val() > 23*time.Hour }
		w.trip()
		Equal(w, "a tripped breaker expires", expires(), true)
		w.force(state.Open, time.Hour)
		Equal(w, "a forced one expires", expires(), false)
		w.pass(time.Hour)
		w.get()
		Equal(w, "it expires once the override has ended", expires(), true)
		w.policy("probes=2")
		Equal(w, "an edited one expires", expires(), false)

		Must(w, w.client.Del(w.ctx, w.keys.breaker("dep")).Err())
		_, err := w.AuditVersions(w.ctx, []string{"dep"})
		Must(w, err)
		names, _ := w.AllNames(w.ctx)
		Equal(w, "names left in the index", len(names), 0)
	})
}

func TestClientsCannotCreatePastTheLimitButOperatorsCan(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.opts.MaxBreakers = 2
		results := w.Report(w.ctx, []state.Report{about("a"), about("b"), about("c")}, 0)
		Must(w, errors.Join(results[0].Err, results[1].Err))
		Equal(w, "the third is refused", errors.Is(results[2].Err, ErrFull), true)
		w.force(state.Open, 0)
		names, _ := w.AllNames(w.ctx)
		Equal(w, "names", fmt.Sprint(names), "[a b dep]")
	})
}

func TestAResentDeleteSparesTheSuccessor(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.token = func() string { return "SAMETOKEN" }
		w.fresh()
		w.send(calls("a", 1, 0))
		_, err := w.Delete(w.ctx, dep)
		Must(w, err)
		Equal(w, "successes", w.get().Sum().Successes, 1)
	})
}

func TestACooldownSurvivesTheStoresClockSteppingBack(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.policy("jitter_percent=0")
		w.trip()
		w.pass(-time.Hour)
		Equal(w, "cooldown", w.get().View.Left, 30_000)
		w.pass(30 * time.Second)
		w.expect(state.HalfOpen)
	})
}

func TestAScriptThatArrivesLateChangesNothing(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		// Each reading of the clock is a minute on, as if the request had waited in a frozen server's socket.
		w.opts.Clock = func() int64 { return w.now.Add(60_000) }
		_, err := w.Reset(w.ctx, dep)
		ErrorContains(w, err, "too late")
		w.opts.Clock = w.now.Load
		w.expect(state.HalfOpen)
	})
}

func TestNamespacesShareARedisAndNothingElse(t *testing.T) {
	t.Parallel()
	url := StartRedis(t).URL()
	one, other := newWorld(t, url, Options{Namespace: "one"}), newWorld(t, url, Options{Namespace: "other"})
	feed, err := other.Subscribe(t.Context())
	Must(t, err)
	defer feed.Close()
	one.trip()
	other.force(state.Closed, 0)
	one.expect(state.Open)
	for {
		message, err := feed.Next(t.Context())
		if Must(t, err); message.View != nil {
			Equal(t, "the first change that the other hears of is its own", message.View.Forced, true)
			return
		}
	}
}

func TestMemoryDoesNotGrowWithOutcomes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, StartRedis(t).URL(), Options{})
	bytesAfter := func(callsPerReport int64) int64 {
		for range 1000 {
			r := calls("web", callsPerReport, 0)
			r.Client = fmt.Sprint("client", w.sequence/10)
			w.send(r)
			w.pass(time.Second)
		}
		return w.client.MemoryUsage(w.ctx, w.keys.breaker("dep"), 0).Val()
	}
	if thousand, million := bytesAfter(1), bytesAfter(1000); thousand == 0 || million > thousand*5/4 {
		t.Fatalf("%d bytes after a thousand outcomes, %d after a million", thousand, million)
	}
}

func TestABatchSendsAScriptsTextOnce(t *testing.T) {
	t.Parallel()
	redis := StartRedis(t)
	w := newWorld(t, redis.URL(), Options{})
	var reports []state.Report
	for i := range 50 {
		report := calls("a", 1, 0)
		report.Name = fmt.Sprint("dep", i)
		reports = append(reports, report)
	}
	for _, result := range w.Report(w.ctx, reports, 0) {
		Must(t, result.Err)
	}
	_, stats, _ := strings.Cut(redis.Info(w.ctx, "commandstats").Val(), "cmdstat_eval:calls=")
	sent, _, _ := strings.Cut(stats, ",")
	Equal(t, "scripts sent: the heartbeat, the report and the admission of names", sent, "3")
}
