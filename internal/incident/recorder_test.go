package incident_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/lease"
	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

var calls = testfleet.Calls

// world is a store and its recorder, which looks when it is told to.
type world struct {
	*testfleet.World
	recorder *Recorder
	limits   *limit.Recorder
	lease    *Recording
}

func newWorld(t *testing.T, url string) *world {
	limits := limit.NewRecorder(slog.New(slog.DiscardHandler))
	w := &world{recorder: NewRecorder(limits), limits: limits}
	w.World = testfleet.NewWorld(t, url, w.recorder.Observe)
	w.takeOver()
	w.SetPolicy("window=10s min_calls=10 cooldown=5s max_cooldown=5s jitter_percent=0 ramp=0")
	w.Pass(time.Minute)
	return w
}

func onBothStores(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, newWorld(t, "")) })
	t.Run("redis", func(t *testing.T) { test(t, newWorld(t, StartRedis(t).URL())) })
}

// takeOver forgets all that is not in the store.
func (w *world) takeOver() { w.lease = lease.New[[]*Record, map[string]int64](w.Store, StoredName) }

func (w *world) look() { Must(w.T, w.recorder.RunOnce(w.T.Context(), w.Store, w.lease)) }

// run sends the same reports each second, and looks after each.
func (w *world) run(seconds int, reports ...state.Report) {
	for range seconds {
		if w.Pass(time.Second); len(reports) > 0 {
			w.Send(reports...)
		}
		w.look()
	}
}

// sleep moves the clock. It looks twice, since no incident ends at the first look after a break.
func (w *world) sleep(length time.Duration) {
	for range 2 {
		w.Pass(length / 2)
		w.look()
	}
}

func tenRefused() state.Report { return testfleet.Counted("a", state.Counts{Refused: 10}) }

func (w *world) list(q Query) protocol.Incidents {
	q.Wants = func(string, string) bool { return true }
	page, err := List(w.T.Context(), w.Store, q)
	Must(w.T, err)
	return page
}

func (w *world) all() []protocol.Incident { return w.list(Query{Limit: 100}).Incidents }

func (w *world) only() protocol.Incident {
	w.T.Helper()
	all := w.all()
	if len(all) != 1 {
		w.T.Fatalf("want one incident, got %s", wire.JSON(all))
	}
	return all[0]
}

type toll struct {
	Cause                               protocol.Trouble
	Failed, Refused, WouldRefuse, Trips int64
	Ended                               bool
}

func tollOf(i protocol.Incident) toll {
	return toll{i.Cause, i.Failed, i.Refused, i.WouldRefuse, i.Trips, i.EndedAt != nil}
}

func TestOneIncidentRunsThroughProbesRelapsesAndChangesOfReplica(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.run(2, calls("a", 5, 0))
		began := w.Now() + 1000
		for range 2 {
			w.run(1, calls("a", 0, 20))
			w.run(3, tenRefused())
			w.Probe("a", false)
			w.takeOver()
			w.run(3, tenRefused())
			w.Probe("a", true)
			w.run(3, calls("a", 1, 0))
		}
		lastLost := w.Now() - 5000
		Equal(t, "before a window has passed", w.only().EndedAt, nil)
		w.run(6, calls("a", 5, 0))
		got := w.only()
		Equal(t, "toll", tollOf(got), toll{Cause: protocol.Tripped, Failed: 42, Refused: 120, Trips: 2, Ended: true})
		Equal(t, "kinds", got.Kinds.String(), "timeout 42")
		Equal(t, "start", got.StartedAt.UnixMilli(), began)
		Equal(t, "end", got.EndedAt.UnixMilli(), lastLost)

		w.run(1, calls("a", 0, 200))
		all := w.all()
		Equal(t, "the newest", tollOf(all[0]), toll{Cause: protocol.Tripped, Failed: 200, Trips: 1})
		Equal(t, "the one before", all[1].ID, got.ID)
	})
}

func TestTheOddFailureIsNoIncident(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.run(15, calls("a", 50, 1))
	Equal(t, "incidents", len(w.all()), 0)
}

func TestAnIncidentNeedsNoOpenCircuit(t *testing.T) {
	t.Parallel()
	sick, shadowed := calls("sick", 0, 3), calls("a", 0, 0)
	stuck := testfleet.Counted("a", state.Counts{Started: 8})
	stuck.Running, stuck.Stuck = 8, 8
	sick.LocallyOpen, sick.Refused = true, 7
	shadowed.Refused, shadowed.Shadowed = 10, state.Shadowed{Refused: 10, Successes: 4, Failures: 6}
	for name, c := range map[string]struct {
		play func(*world)
		want toll
		says string
	}{
		"a locally open instance": {
			func(w *world) { w.run(4, calls("a", 20, 0), calls("b", 20, 0), sick) },
			toll{Cause: protocol.CutOff, Failed: 12, Refused: 28}, "- Failing instances: sick",
		},
		"a hang, after which no report comes": {
			func(w *world) { w.run(1, stuck); w.run(3) },
			toll{Cause: protocol.Hanging}, "at least 8 hung",
		},
		"shadow mode": {
			func(w *world) { w.SetPolicy("shadow=true"); w.run(1, calls("a", 0, 20)); w.run(2, shadowed) },
			toll{Cause: protocol.Tripped, Failed: 32, WouldRefuse: 20, Trips: 1}, "degraded for 2s (shadow mode)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "")
			timed := calls("a", 5, 0)
			timed.Latency = state.Latency{10: 5}
			w.run(1, timed)
			c.play(w)
			Equal(t, "toll", tollOf(w.only()), c.want)
			Equal(t, "health", w.only().Health, protocol.Degraded)
			Contains(t, w.only().Summary, c.says)
		})
	}
}

func TestCallsThatAnOperatorRefusesAreAnIncidentButNotAnUnplannedOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.Done(w.Force(t.Context(), w.By("bob", "upgrade"), state.Open, 0))
	w.run(3)
	Equal(t, "incidents while nobody calls", len(w.all()), 0)
	w.run(5, tenRefused())
	Equal(t, "toll", tollOf(w.only()), toll{Cause: protocol.ForcedOpen, Refused: 50})
	Equal(t, "who forced it", w.only().Actions[0].Actor, "bob")
	Equal(t, "unplanned", w.lease.State[0].Unplanned(), -1)
}

func TestAnOverrideAndTheOutageAfterItAreBothCauses(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.run(1, calls("a", 10, 0))
	w.Pass(500 * time.Millisecond)
	forced := w.Done(w.Force(t.Context(), w.By("bob", "drill"), state.Open, 5000))
	w.Send(tenRefused())
	w.run(5, tenRefused())
	w.Probe("a", false)
	w.run(3, tenRefused())
	got := w.only()
	Equal(t, "its start", got.StartedAt, forced.Time(forced.Since))
	Equal(t, "its cause", got.Cause, protocol.Tripped)
	Equal(t, "its phases", fmt.Sprint(len(got.Phases), " ", got.Phases[0].Cause, " ", got.Phases[1].Cause), "2 forced_open open")
	Contains(t, got.Summary, "Forced open by bob: drill", "1 failed (timeout 1)")
}

func TestRefusalsThatFollowAnOverrideAreItsDoing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.SetPolicy("adaptive=true")
	w.run(1, calls("a", 10, 0))
	w.Done(w.Force(t.Context(), w.By("bob", "drill"), state.Open, 1000))
	w.Pass(2 * time.Second)
	w.run(3, tenRefused())
	Equal(t, "its cause", w.only().Cause, protocol.ForcedOpen)
}

func TestAQuietBreakersIncidentRunsOnTheClock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.run(1, calls("a", 0, 20))
	w.Pass(2 * time.Minute)
	w.look()
	Equal(t, "its duration", w.only().Duration, 120_000)
	start, _ := w.recorder.StartOf(w.Name)
	Equal(t, "the start that its breaker gives", start, w.only().StartedAt)
}

func TestABreakInRecordingIsStatedOnlyIfCountsAreMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.run(2, calls("a", 0, 20))
	for range 6 { // another replica takes the reports, and has yet to take over the recording
		w.Pass(time.Second)
		w.Send(tenRefused())
	}
	w.run(2, tenRefused())
	Equal(t, "refused and uncounted", fmt.Sprint(w.only().Refused, w.only().Uncounted), "80 0")
	w.lease.Leave(t.Context())
	w.Restart(time.Minute)
	w.takeOver()
	w.run(2)
	w.run(2, tenRefused())
	Contains(t, w.only().Summary, "still in progress", "100 refused; breakerd could not count for up to 1m3s")
}

func TestAnIncidentOutlivesItsBreakerAndARestartForThirtyDays(t *testing.T) {
	onBothStores(t, func(t *testing.T, w *world) {
		w.run(1, calls("a", 0, 20))
		w.lease.Leave(t.Context())
		w.Restart(time.Second)
		w.takeOver()
		w.Done(w.Delete(t.Context(), w.By("bob", "retired\n- a line of its own")))
		for range 4 {
			w.look()
			w.Pass(2 * time.Minute)
		}
		Equal(t, "incidents that are still followed", len(w.lease.State), 0)
		w.Restart(29 * 24 * time.Hour)
		got, err := Get(t.Context(), w.Store, w.only().ID)
		Must(t, err)
		Equal(t, "summary", strings.ReplaceAll(got.Summary, got.ID, "ID"), `dep was down for 0s (incident ID, namespace default)
- When: from 2027-01-15 08:01:01 UTC, until 2027-01-15 08:01:01 UTC
- Impact: 20 calls failed (timeout 20) and 0 refused
- Cause, as seen then: Every call but the probes is refused. Of the last 20 calls made, 20 failed (timeout 20).
- The circuit tripped 1 time
- Failing instances: a
- 2027-01-15 08:01:02 UTC: deleted by bob: retired - a line of its own`)
		w.Pass(24 * time.Hour)
		Equal(t, "incidents after thirty days", len(w.all()), 0)
	})
}

func TestPagesHoldEachIncidentOnceNewestFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t, StartRedis(t).URL())
	for round, passes := range []time.Duration{time.Hour, time.Hour, 0} {
		for i := range 7 {
			w.Name = fmt.Sprint("b", round, "-", i)
			w.Send(calls("a", 0, 20))
		}
		w.look()
		w.sleep(passes)
	}
	var rounds string
	seen := map[string]bool{}
	for page := w.list(Query{Limit: 3}); ; page = w.list(Query{Limit: 3, After: page.Next}) {
		for _, i := range page.Incidents {
			rounds, seen[i.Breaker] = rounds+i.Breaker[1:2], true
		}
		if page.Next == "" {
			break
		}
	}
	Equal(t, "order", rounds, "222222211111110000000")
	Equal(t, "breakers", len(seen), 21)
	Equal(t, "ongoing", len(w.list(Query{Limit: 100, Ongoing: new(true)}).Incidents), 7)
	Equal(t, "ended", len(w.list(Query{Limit: 100, Ongoing: new(false)}).Incidents), 14)
}

func TestIncidentsAreBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, StartRedis(t).URL())
	for i := range MaxOngoing + 1 {
		w.Name = fmt.Sprint("b", i)
		w.Send(calls("a", 0, 20))
	}
	w.look()
	Equal(t, "in progress", len(w.lease.State), MaxOngoing)
	Equal(t, "times that the limit was counted", w.limits.Count(limit.Incidents), 1)

	older := map[string]int64{}
	for i := range int64(MaxEnded) {
		older[EncodeEnded(protocol.Incident{ID: NewID(w.Now() - 1 - i), Breaker: "older"})] = w.Now() - 1 - i
	}
	Must(t, Ended(w.Store).Add(t.Context(), older))
	w.sleep(time.Hour)
	kept := w.list(Query{Limit: 2 * MaxEnded}).Incidents
	Equal(t, "kept", len(kept), MaxEnded)
	Equal(t, "the newest is kept", kept[0].Failed, 20)
}
