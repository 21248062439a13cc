package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func (w *world) storedMembers() (n int) {
	for _, field := range w.client.HKeys(w.ctx, w.keys.breaker("dep")).Val() {
		if strings.HasPrefix(field, "p:") {
			n++
		}
	}
	return n
}

func TestSilentMembersAreDroppedAFewAtATime(t *testing.T) {
	t.Parallel()
	const members = 1000
	w := newWorld(t, StartRedis(t).URL(), Options{})
	w.everyone(members, func(int) (successes, failures int64) { return 1, 0 })
	w.pass(time.Minute)
	w.send(calls("stays", 1, 0))
	if left := w.storedMembers(); left > members || left < members/2 {
		t.Fatalf("one script left %d of %d members; it should drop some, and only some", left, members)
	}
	for range 30 {
		w.send(calls("stays", 1, 0))
	}
	Equal(t, "members in the end", w.storedMembers(), 1)
}

func TestAChangeOfTheFilesPolicyIsInTheHistoryOnce(t *testing.T) {
	onBothServers(t, func(w *world) {
		publish := func(minCalls int) {
			var policies state.FilePolicies
			Must(w, policies.UnmarshalJSON(fmt.Appendf(nil, `{"dep":{"min_calls":%d}}`, minCalls)))
			w.SetPolicies(policies)
			_, err := w.Heartbeat(w.ctx)
			Must(w, err)
			w.send(calls("a", 1, 0))
		}
		publish(5)
		publish(7)
		publish(5) // as from a replica that has not yet heard of the change
		publish(7)
		history := w.get().History
		Equal(w, "events", len(history), 1)
		Equal(w, "cause", history[0].Cause, state.PolicyFileChanged)
		Equal(w, "the new policy", history[0].Detail, "min_calls=7")
	})
}

func TestAMemberIsJudgedOnItsWholeWindowThoughItsLatestReportIsClean(t *testing.T) {
	failing := func(w *world) int64 {
		w.send(calls("a", 1, 0))
		return w.get().Votes.Marks[state.MarkFailing]
	}
	endingWell := func(successes, failures int64) state.Report {
		r := calls("a", successes, failures)
		r.Run = 0
		return r
	}
	t.Run("its successes grow old", func(t *testing.T) {
		onBothServers(t, func(w *world) {
			w.send(calls("a", 100, 0))
			w.pass(20 * time.Second)
			w.send(endingWell(1, 5))
			Equal(w, "failing at first", failing(w), 0)
			w.pass(15 * time.Second)
			Equal(w, "failing", failing(w), 1)
		})
	})
	t.Run("the threshold is lowered", func(t *testing.T) {
		onBothServers(t, func(w *world) {
			w.send(endingWell(6, 3))
			Equal(w, "failing at first", failing(w), 0)
			w.policy("failure_percent=20")
			Equal(w, "failing", failing(w), 1)
		})
	})
}

func TestTheAuditDropsTheMembersThatHaveLeftAnIdleBreaker(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.send(from("stays", calls("a", 0, 0)))
		for i := range 20 {
			w.send(from(fmt.Sprint("job", i), calls("job", 1, 0)), from(fmt.Sprint("job", i), state.Report{Left: true, Exited: true}))
		}
		Must(w, w.client.Expire(w.ctx, w.keys.breaker("dep"), time.Hour).Err())
		audit := func(after time.Duration) int {
			w.pass(after)
			_, err := w.AuditVersions(w.ctx, []string{"dep"})
			Must(w, err)
			return w.storedMembers()
		}
		Equal(w, "members while a resend may still come", audit(20*time.Second), 22)
		Equal(w, "members after that", audit(20*time.Second), 1)
		Equal(w, "members once the last has long been silent", audit(30*time.Minute), 0)
		Equal(w, "sweeps planned", w.hash("dep")["next_sweep"], "")
		Equal(w, "tidying has kept the breaker alive", w.client.TTL(w.ctx, w.keys.breaker("dep")).Val() > time.Hour, false)
	})
}

func TestTheLivingTakeThePlacesOfTheDead(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.opts.MaxMembers = 10
		for i := range 10 {
			w.send(from(fmt.Sprint("old", i), calls("old", 1, 0)))
		}
		w.pass(time.Minute)
		for i := range 12 {
			w.send(from(fmt.Sprint("new", i), calls("new", 0, 1)))
		}
		Equal(w, "failing voters", w.get().Votes.Marks[state.MarkFailing], 10)
	})
}
