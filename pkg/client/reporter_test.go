package client

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func failOnce(b *Breaker) error {
	return b.Do(context.Background(), func(context.Context) error { return io.EOF })
}

// freeze leaves the client as it finds itself after a minute in which nothing ran, before any timer has fired.
func freeze(c *Client) {
	synctest.Wait()
	c.thaw.mu.Lock()
	defer c.thaw.mu.Unlock()
	c.thaw.awakeAt = c.thaw.awakeAt.Add(-time.Minute)
}

func TestFlushReturnsOnceTheServiceHasEveryFailure(t *testing.T) {
	s := &fakeService{delay: 20 * time.Millisecond}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		for i := range int64(9) {
			_ = failOnce(b)
			Must(t, c.Flush(t.Context()))
			Equal(t, "failures at the service", s.sum("dep").Failures, i+1)
		}
		Must(t, c.Close())
		Equal(t, "after Close", c.Flush(t.Context()), errClosed)
	})
}

func TestReportsCarryKindsAndWhatShadowLetThrough(t *testing.T) {
	s := &fakeService{views: []state.View{{Name: "canary", Version: 1, State: state.Open, Left: 60_000}}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		canary, _ := c.Breaker("canary", WithPolicy(Policy{Shadow: true}))
		_ = failOnce(b)
		_ = callWithin(canary, time.Millisecond)
		Must(t, callWithin(canary, time.Hour))
		Must(t, c.Flush(t.Context()))
		Equal(t, "kinds", s.sum("dep").Kinds.String()+", "+s.sum("canary").Kinds.String(), "connection_lost 1, timeout 1")
		Equal(t, "shadowed", s.sum("canary").Shadowed, state.Shadowed{Refused: 2, Successes: 1, Failures: 1})
	})
}

func TestFlushSaysWhenItCouldNotSend(t *testing.T) {
	onService(t, onlyStreams, func(t *testing.T, c *Client, b *Breaker) {
		_ = failOnce(b)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		Equal(t, "with a deadline", c.Flush(ctx), context.DeadlineExceeded)
		ErrorContains(t, c.Flush(t.Context()), "a report was not counted")
	})
}

func TestTheFirstCallAfterAThawMeetsAFreshView(t *testing.T) {
	s := &fakeService{delay: 20 * time.Millisecond}
	synctest.Test(t, func(t *testing.T) {
		var log Output
		c, err := New(Config{Servers: []string{"a"}, HTTPClient: &http.Client{Transport: roundTripper(s.roundTrip)}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		Must(t, err)
		defer c.Close()
		b, _ := c.Breaker("dep")
		Must(t, callWithin(b, time.Hour))
		Must(t, c.Flush(t.Context()))
		freeze(c)
		s.set(func() { s.views = []state.View{{Name: "dep", Version: 1, State: state.Open, Left: 60_000}} })
		began := time.Now()
		ErrorContains(t, failOnce(b), "refused the call: open")
		Equal(t, "the wait", time.Since(began), s.delay)
		synctest.Wait()
		Equal(t, "logged as an outage", strings.Contains(log.String(), "breakerd"), false)
	})
}

func TestAfterAThawWithoutTheServiceTheClientIsDisconnectedAndAnOverrideHolds(t *testing.T) {
	s := &fakeService{views: []state.View{{Name: "dep", Version: 1, State: state.Open, Forced: true, Forever: true}}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		time.Sleep(500 * time.Millisecond)
		freeze(c)
		s.set(func() { s.delay = time.Hour })
		began := time.Now()
		ErrorContains(t, failOnce(b), "forced_open")
		Equal(t, "the wait", time.Since(began), longestWait)
		Equal(t, "connected", c.Status().Connected, false)
	})
}

func TestFailuresDoNotWaitBehindABurstOfNewNames(t *testing.T) {
	s := &fakeService{delay: 200 * time.Millisecond}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, stripe *Breaker) {
		for i := range 20_000 {
			_, err := c.Breaker(fmt.Sprint("name", i))
			Must(t, err)
		}
		time.Sleep(time.Second)
		for i := range int64(5) {
			_ = failOnce(stripe)
			time.Sleep(2*s.delay + time.Millisecond)
			Equal(t, "failures at the service", s.sum("dep").Failures, i+1)
		}
	})
}
