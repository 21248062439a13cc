package store

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func (w *world) stand(match state.Pattern, to state.State, wait, length time.Duration) string {
	w.Helper()
	from := w.Now() + wait.Milliseconds()
	o := state.Standing{ID: NewStandingID(), Match: match, State: to, SetAt: w.Now(), From: from, Note: state.Note{Actor: "alice", Reason: NewID()}}
	if length > 0 {
		o.Until = from + length.Milliseconds()
	}
	Must(w, w.AddStanding(w.ctx, o))
	return o.ID
}

func TestTheMostSpecificStandingOverrideWinsThenOpenAndABreakersOwnBeatsAll(t *testing.T) {
	onBothServers(t, func(w *world) {
		under := func(want string) {
			w.Helper()
			Equal(w, "the standing override", w.get().Note.Standing, want)
		}
		wide := w.stand("*", state.Open, 0, 0)
		_, first := w.ask("a")
		Equal(w, "a new name's first call", first.Reason, state.RefusedForced)
		under(wide)
		closed := w.stand("d*", state.Closed, 0, time.Hour)
		under(closed)
		open := w.stand("*p", state.Open, time.Minute, time.Minute)
		w.stand("*p", state.Closed, time.Minute, time.Minute)
		w.pass(time.Minute - time.Millisecond)
		under(closed)
		w.pass(time.Millisecond)
		under(open)

		_, err := w.Force(w.ctx, Target{Name: "dep"}, state.Closed, time.Hour.Milliseconds())
		Must(w, err)
		under("")
		b, err := w.Release(w.ctx, Target{Name: "dep"})
		Must(w, err)
		Equal(w, "the one that takes over at once", b.Note.Standing, open)
		_, err = w.Release(w.ctx, Target{Name: "dep"})
		Equal(w, "a release of a standing override is refused", errors.Is(err, ErrForced), true)

		w.pass(time.Hour)
		under(wide)
		_, _, err = w.EndStanding(w.ctx, wide, state.Note{Actor: "bob"})
		Must(w, err)
		last := w.expect(state.HalfOpen).History[0]
		Equal(w, "the end", last.Note, state.Note{Standing: wide, Match: "*", Actor: "bob"})
		Equal(w, "its cause", last.Cause, state.Released)
	})
}

func TestAReplicaThatHasNotHeardOfAStandingOverrideDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	url := StartRedis(t).URL()
	ahead, behind := newWorld(t, url, Options{}), newWorld(t, url, Options{})
	behind.send(calls("a", 1, 0))
	id := ahead.stand("*", state.Open, 0, 0)
	ahead.expect(state.Open)
	Equal(t, "overrides that the other knows", len(behind.Standings()), 0)
	behind.expect(state.Open)

	Must(t, behind.Refresh(behind.ctx))
	_, _, err := ahead.EndStanding(ahead.ctx, id, state.Note{})
	Must(t, err)
	ahead.expect(state.HalfOpen)
	behind.expect(state.HalfOpen)
}

func TestStandingOverridesSetAtOnceOnAClusterAreAllKeptUpToTheLimit(t *testing.T) {
	t.Parallel()
	url, _ := StartCluster(t, false)
	replicas := []*world{newWorld(t, url, Options{}), newWorld(t, url, Options{})}
	var operators sync.WaitGroup
	for i, w := range replicas {
		operators.Go(func() {
			for j := range 5 {
				if err := w.AddStanding(w.ctx, state.Standing{ID: NewStandingID(), Match: state.Pattern(fmt.Sprintf("t%d%d:*", i, j)), State: state.Open}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	operators.Wait()
	w := replicas[0]
	Must(t, w.Refresh(w.ctx))
	Equal(t, "overrides", len(w.Standings()), 10)

	var idle []state.Report
	for i := range 30 {
		idle = append(idle, about(fmt.Sprint("idle:", i)))
	}
	w.Report(w.ctx, idle, 0)
	w.stand("idle:*", state.Open, 0, 0)
	Must(t, w.ApplyStandings(w.ctx, state.Patterns{"idle:*"}))
	for _, r := range idle {
		Equal(t, "what is stored for "+r.Name, w.client.HGet(w.ctx, w.keys.breaker(r.Name), "state").Val(), "open")
		Equal(t, "it still expires when idle", w.client.TTL(w.ctx, w.keys.breaker(r.Name)).Val() > 0, true)
	}

	for len(w.Standings()) < MaxStanding {
		w.stand("more", state.Open, 0, 0)
	}
	Equal(t, "one more", w.AddStanding(w.ctx, state.Standing{ID: NewStandingID(), Match: "last", State: state.Open}), ErrTooManyStanding)
}

func TestAChangeWithAPreconditionActsOnceAndOnlyOnWhatWasSeen(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.trip()
		Equal(w, "the tag after traffic alone", w.get().Tag, "0")
		token := NewID()
		w.token = func() string { return token }
		for range 2 { // the second is a resend
			_, err := w.Force(w.ctx, Target{Name: "dep", Tags: []string{"0"}, Note: state.Note{Actor: "bob"}}, state.Open, 0)
			Must(w, err)
		}
		w.token = NewID
		stale, before := Target{Name: "dep", Tags: []string{"0"}}, w.get()
		for name, change := range map[string]func() (*Breaker, error){
			"force":   func() (*Breaker, error) { return w.Force(w.ctx, stale, state.Closed, 0) },
			"release": func() (*Breaker, error) { return w.Release(w.ctx, stale) },
			"reset":   func() (*Breaker, error) { return w.Reset(w.ctx, stale) },
			"edit":    func() (*Breaker, error) { return w.Edit(w.ctx, stale, patch(w, "probes=2"), false) },
			"delete":  func() (*Breaker, error) { return w.Delete(w.ctx, stale) },
		} {
			_, err := change()
			refusal, _ := errors.AsType[*Refusal](err)
			Equal(w, name+" is refused for bob's change", errors.Is(err, ErrChanged) && refusal.Breaker.LastAction.Actor == "bob", true)
		}
		Equal(w, "the version", w.get().Version, before.Version)
		_, err := w.Release(w.ctx, Target{Name: "dep", Tags: []string{"0", before.Tag}})
		Must(w, err)
	})
}
