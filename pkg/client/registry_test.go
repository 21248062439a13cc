package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

func offlineClient(t *testing.T) *Client {
	c, err := New(Config{HTTPClient: &http.Client{Transport: &adapter.Offline{}}, Logger: slog.New(slog.DiscardHandler)})
	Must(t, err)
	t.Cleanup(func() { Must(t, c.Close()) })
	return c
}

func TestAbandonedNamesAreForgottenAndHandlesStayValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := offlineClient(t), time.Now()
		held, _ := c.Breaker("held")
		for i := range 5000 {
			b, err := c.Breaker(fmt.Sprint("host", i), WithPolicy(Policy{FailureCount: 1}))
			Must(t, err)
			_ = b.Do(t.Context(), func(context.Context) error { return map[int]error{0: errors.New("dead")}[i%10] })
		}
		Equal(t, "time spent waiting on new names", time.Since(began), 0)
		runtime.GC()
		Equal(t, "breakers while in use", len(c.Stats()), 5001)
		for range 2 {
			time.Sleep(2 * idleAfter)
			synctest.Wait()
			runtime.GC()
		}
		slots := 0
		for range c.registry.slots.Range {
			slots++
		}
		Equal(t, "names kept: the one held, and the first with options", slots, 1+maxConfigured)
		again, _ := c.Breaker("held")
		Equal(t, "the same handle", again, held)
	})
}

func declines(code string) Option {
	return WithClassifier(func(err error) Outcome { return map[string]Outcome{code: Success}[err.Error()] })
}

func TestOptionsOutliveAnIdleBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offlineClient(t)
		_, err := c.Breaker("stripe", WithPolicy(Policy{FailureCount: 1}), declines("declined"))
		Must(t, err)
		time.Sleep(2 * idleAfter)
		runtime.GC()
		b, _ := c.Breaker("stripe")
		for _, step := range []struct {
			err  string
			want State
		}{{"declined", Closed}, {"down", Open}} {
			_ = b.Do(t.Context(), func(context.Context) error { return errors.New(step.err) })
			Equal(t, "state after "+step.err, b.State(), step.want)
		}
		_, err = c.Breaker("stripe", declines("declined"))
		Must(t, err)
	})
}

func TestAfterCloseSuccessesStillLeaveTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offlineClient(t)
		b, _ := c.Breaker("dep", WithPolicy(Policy{MinCalls: 20}))
		Must(t, c.Close())
		for range 1000 {
			Must(t, b.Do(t.Context(), func(context.Context) error { return nil }))
		}
		time.Sleep(time.Hour)
		for range 20 {
			_ = b.Do(t.Context(), func(context.Context) error { return errors.New("down") })
		}
		Equal(t, "state", b.State(), Open)
	})
}

func TestOnlySnapshotsAndFreshRepliesCanGoBackwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offlineClient(t)
		b, _ := c.Breaker("dep")
		older, newer := state.View{Name: "dep", Version: 1, State: state.Closed}, state.View{Name: "dep", Version: 2, State: state.Open, Left: 60_000}
		reply := func(sent int64) { b.update(func(now int64) { b.core.ApplyView(now, older, sent) }) }
		for _, step := range []struct {
			what  string
			apply func()
			want  State
		}{
			{"a streamed view", func() { c.receiveView(older) }, Open},
			{"the reply to an earlier request", func() { reply(c.now() - 60_000) }, Open},
			{"the reply to a later request", func() { reply(c.now()) }, Closed},
			{"a snapshot", func() { c.receiveSnapshot(&wire.Snapshot{}, false) }, Closed},
		} {
			c.receiveSnapshot(&wire.Snapshot{Views: []state.View{newer}}, false)
			time.Sleep(time.Second)
			step.apply()
			Equal(t, "state after "+step.what, b.State(), step.want)
		}
	})
}

func TestDisconnectedAnOverrideEndsOnTimeAndTheLocalCircuitTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := offlineClient(t)
		c.receiveView(state.View{Name: "dep", Version: 1, State: state.Open, Forced: true, Left: 3_600_000})
		b, _ := c.Breaker("dep")
		began := time.Now()
		Must(t, b.Wait(t.Context()))
		Equal(t, "time forced", time.Since(began), time.Hour)
		Equal(t, "state", b.State(), HalfOpen)
		Must(t, b.Do(t.Context(), func(context.Context) error { return nil }))
		Equal(t, "state", b.State(), Closed)
	})
}

func TestSampledLatencyStandsForEveryCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := offlineClient(t).Breaker("dep")
		const calls = 100_000
		for i := range calls {
			Must(t, b.Do(t.Context(), func(context.Context) error {
				time.Sleep(time.Duration(1+i%2*9) * 20 * time.Microsecond)
				return nil
			}))
		}
		latency := b.counter.Take()
		if quick := latency[0]; b.counter.Weight(0) == 1 || quick < calls*4/10 || quick > calls*6/10 || latency.Calls()-quick < calls*4/10 {
			t.Fatalf("half of %d calls were quick, but the samples say %v", calls, latency)
		}
	})
}
