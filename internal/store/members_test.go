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
		if strings.HasPrefix(field, "m:") {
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
			_, err := w.Pulse(w.ctx)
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
