package client

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func frozen(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

// onlyStreams sends a snapshot, and answers nothing else.
func onlyStreams(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/v1/watch" {
		return frozen(r)
	}
	body, stream := io.Pipe()
	context.AfterFunc(r.Context(), func() { _ = stream.Close() })
	go func() { _, _ = stream.Write(wire.Frame{Snapshot: &wire.Snapshot{}}.Encode()) }()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func onFrozenService(t *testing.T, test func(*testing.T, *Client, *Breaker)) {
	onService(t, frozen, test)
}

func onService(t *testing.T, service roundTripper, test func(*testing.T, *Client, *Breaker)) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New(Config{Servers: []string{"a"}, HTTPClient: &http.Client{Transport: service}, Logger: slog.New(slog.DiscardHandler)})
		Must(t, err)
		defer c.Close()
		b, _ := c.Breaker("dep")
		test(t, c, b)
	})
}

// callWithin makes a healthy call that takes 100 ms.
func callWithin(b *Breaker, deadline time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	return b.Do(ctx, func(ctx context.Context) error {
		link.Sleep(ctx, 100*time.Millisecond)
		return ctx.Err()
	})
}

func TestWaitingForTheFirstSnapshotLeavesACallItsDeadline(t *testing.T) {
	onFrozenService(t, func(t *testing.T, _ *Client, b *Breaker) { Must(t, callWithin(b, 150*time.Millisecond)) })
}

func TestClosingEndsTheWaitForTheFirstSnapshot(t *testing.T) {
	onFrozenService(t, func(t *testing.T, c *Client, b *Breaker) {
		began := time.Now()
		time.AfterFunc(10*time.Millisecond, func() { _ = c.Close() })
		Must(t, callWithin(b, time.Hour))
		Equal(t, "time taken", time.Since(began), 110*time.Millisecond)
		time.Sleep(2 * closeTimeout)
	})
}

func TestAnHourWithoutTheServiceCostsOneLogLineAndOneShortWait(t *testing.T) {
	for name, service := range map[string]roundTripper{
		"dead":   func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") },
		"frozen": frozen,
	} {
		synctest.Test(t, func(t *testing.T) {
			var log Output
			before := runtime.NumGoroutine()
			c, err := New(Config{Servers: []string{"a", "b"}, HTTPClient: &http.Client{Transport: service}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			Must(t, err)
			defer c.Close()
			b, _ := c.Breaker("dep")
			var waited time.Duration
			for range 7200 {
				began := time.Now()
				Must(t, b.Do(t.Context(), func(context.Context) error { return nil }))
				waited += time.Since(began)
				time.Sleep(500 * time.Millisecond)
			}
			Equal(t, "lines logged with the service "+name, strings.Count(log.String(), "\n"), 1)
			Contains(t, log.String(), "disconnected")
			if grown := runtime.NumGoroutine() - before; waited > longestWait || grown > 10 {
				t.Fatalf("with the service %s, calls waited %s in all and there are %d more goroutines", name, waited, grown)
			}
		})
	}
}
