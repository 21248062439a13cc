package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

// slowService takes a while over each request. It gives a new stream its views, and pushes no changes.
type slowService struct {
	delay time.Duration
	// old makes it the first release, which does not state its level.
	old bool

	mu       sync.Mutex
	views    []state.View
	failures map[string]int64
	kinds    state.Kinds
	shadowed state.Shadowed
	trial    state.Trial
}

func (s *slowService) roundTrip(r *http.Request) (*http.Response, error) {
	if !link.Sleep(r.Context(), s.delay) {
		return nil, r.Context().Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	level := wire.Protocol
	if s.old {
		level = 0
	}
	if r.URL.Path == "/v1/reports" {
		var report wire.Report
		err := json.NewDecoder(r.Body).Decode(&report)
		for _, entry := range report.Entries {
			s.failures[entry.Name] += entry.Failures
			s.kinds.Merge(entry.Kinds)
			s.shadowed.Add(entry.Shadowed)
			if entry.Trial != nil {
				s.trial.Append(*entry.Trial)
			}
			err = errors.Join(err, entry.Fault)
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(wire.JSON(wire.Receipt{Level: level})))}, err
	}
	body, stream := io.Pipe()
	frame := wire.Frame{Snapshot: &wire.Snapshot{Level: level, Views: s.views}}
	go func() {
		defer stream.Close()
		for open := true; open; open = link.Sleep(r.Context(), time.Second) {
			_, _ = stream.Write(frame.Encode())
			frame = wire.Frame{Heartbeat: &wire.Heartbeat{}}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func (s *slowService) failuresOf(name string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures[name]
}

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
	s := &slowService{delay: 20 * time.Millisecond, failures: map[string]int64{}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		for i := range int64(9) {
			_ = failOnce(b)
			Must(t, c.Flush(t.Context()))
			Equal(t, "failures at the service", s.failuresOf("dep"), i+1)
		}
		Must(t, c.Close())
		Equal(t, "after Close", c.Flush(t.Context()), errClosed)
	})
}

func TestReportsCarryKindsAndWhatShadowLetThrough(t *testing.T) {
	s := &slowService{failures: map[string]int64{}, views: []state.View{{Name: "canary", Version: 1, State: state.Open, Left: 60_000}}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		canary, _ := c.Breaker("canary", WithPolicy(Policy{Shadow: true}))
		_ = failOnce(b)
		_ = callWithin(canary, time.Millisecond)
		Must(t, callWithin(canary, time.Hour))
		Must(t, c.Flush(t.Context()))
		Equal(t, "kinds", s.kinds.String(), "connection_lost 1, timeout 1")
		Equal(t, "shadowed", s.shadowed, state.Shadowed{Refused: 2, Successes: 1, Failures: 1})
	})
}

func TestIgnoredCallsAreNotReportedAsRunningInAnAdaptiveStep(t *testing.T) {
	s := &slowService{failures: map[string]int64{}, views: []state.View{{Name: "db", Version: 1, State: state.HalfOpen, Share: state.FullShare, Step: 1}}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, _ *Breaker) {
		b, _ := c.Breaker("db", WithPolicy(Policy{Adaptive: true}))
		ignored, err := b.Allow(t.Context())
		Must(t, err)
		ignored.Finish(Ignored)
		_ = failOnce(b)
		Must(t, c.Flush(t.Context()))
		Equal(t, "started", s.trial.Started, 1)

		late, err := b.Allow(t.Context())
		Must(t, err)
		Must(t, c.Flush(t.Context()))
		late.Finish(Ignored)
		Must(t, c.Flush(t.Context())) // a count below zero would be refused
	})
}

func TestAnOldReplicaIsSentFailuresWithoutTheirKinds(t *testing.T) {
	s := &slowService{old: true, failures: map[string]int64{}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		_ = failOnce(b)
		Must(t, c.Flush(t.Context()))
		Equal(t, "failures at the service", s.failuresOf("dep"), 1)
		Equal(t, "kinds at the service", s.kinds.String(), "")
		Equal(t, "kinds in the process", c.Stats()[0].FailureKinds["connection_lost"], 1)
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
	s := &slowService{delay: 20 * time.Millisecond, failures: map[string]int64{}}
	synctest.Test(t, func(t *testing.T) {
		var log Output
		c, err := New(Config{Servers: []string{"a"}, HTTPClient: &http.Client{Transport: roundTripper(s.roundTrip)}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		Must(t, err)
		defer c.Close()
		b, _ := c.Breaker("dep")
		Must(t, callWithin(b, time.Hour))
		Must(t, c.Flush(t.Context()))
		freeze(c)
		s.mu.Lock()
		s.views = []state.View{{Name: "dep", Version: 1, State: state.Open, Left: 60_000}}
		s.mu.Unlock()
		began := time.Now()
		ErrorContains(t, failOnce(b), "refused the call: open")
		Equal(t, "the wait", time.Since(began), s.delay)
		synctest.Wait()
		Equal(t, "logged as an outage", strings.Contains(log.String(), "breakerd"), false)
	})
}

func TestAfterAThawWithoutTheServiceTheClientIsCutOffAndAnOverrideHolds(t *testing.T) {
	s := &slowService{failures: map[string]int64{}, views: []state.View{{Name: "dep", Version: 1, State: state.Open, Forced: true, Forever: true}}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, b *Breaker) {
		time.Sleep(500 * time.Millisecond)
		freeze(c)
		s.delay = time.Hour
		began := time.Now()
		ErrorContains(t, failOnce(b), "forced_open")
		Equal(t, "the wait", time.Since(began), longestWait)
		Equal(t, "connected", c.Status().Connected, false)
	})
}

func TestFailuresDoNotWaitBehindABurstOfNewNames(t *testing.T) {
	s := &slowService{delay: 200 * time.Millisecond, failures: map[string]int64{}}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, stripe *Breaker) {
		for i := range 20_000 {
			_, err := c.Breaker(fmt.Sprint("name", i))
			Must(t, err)
		}
		time.Sleep(time.Second)
		for i := range int64(5) {
			_ = failOnce(stripe)
			time.Sleep(2*s.delay + time.Millisecond)
			Equal(t, "failures at the service", s.failuresOf("dep"), i+1)
		}
	})
}
