// Package demo runs a fleet of real clients against dependencies that fail on a
// schedule, and narrates what the fleet does.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/pkg/client"
)

const (
	instances = 8
	callEvery = 50 * time.Millisecond
	// In each cycle, payments is down from diesAt to healsAt.
	cycle   = 30 * time.Second
	diesAt  = 3 * time.Second
	healsAt = 9 * time.Second
	star    = "payments"
	// sick is the one instance that cannot reach search.
	sick = "web-3"
)

var policy = client.Policy{Window: 4 * time.Second, Cooldown: 2 * time.Second, MaxCooldown: 4 * time.Second, Ramp: 5 * time.Second}

var usualLatency = map[string]time.Duration{star: 30 * time.Millisecond, "postgres": 3 * time.Millisecond, "search": 12 * time.Millisecond}

type demo struct {
	began time.Time
	down  atomic.Bool
	// These count the calls to payments since the last line of narration.
	succeeded, failed, refused atomic.Int64

	mu  sync.Mutex
	out io.Writer
}

// Run drives the service at serverURL until the context ends.
func Run(ctx context.Context, serverURL string, out io.Writer) error {
	d := &demo{began: time.Now(), out: out}
	dependencies := httptest.NewServer(http.HandlerFunc(d.serve))
	defer dependencies.Close()
	ctx, stop := context.WithCancel(ctx)
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()

	fmt.Fprintf(out, "%d instances call %s, which is down from %s to %s of every %s.\n", instances, star, diesAt, healsAt, cycle)
	fmt.Fprintf(out, "They also call postgres, which is healthy, and search, which fails for %s alone.\n\n", sick)
	for i := range instances {
		instance := fmt.Sprint("web-", i+1)
		c, err := client.New(client.Config{Servers: []string{serverURL}, Instance: instance, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		defer c.Close()
		for name := range usualLatency {
			b, err := c.Breaker(name, client.WithPolicy(policy))
			if err != nil {
				return err
			}
			guarded := &http.Client{Transport: client.Transport(b, d.spotProbes(b, instance, dependencies.Client().Transport))}
			callers.Go(func() { d.keepCalling(ctx, guarded, name, dependencies.URL+"/"+name+"?from="+instance) })
		}
	}
	callers.Go(func() { d.schedule(ctx) })
	d.narrate(ctx, protocol.Endpoint{URL: serverURL, HTTP: http.DefaultClient})
	return nil
}

func (d *demo) serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	time.Sleep(time.Duration(float64(usualLatency[name]) * (0.6 + 0.4*rand.ExpFloat64())))
	if name == star && d.down.Load() || name == "search" && r.URL.Query().Get("from") == sick {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (d *demo) schedule(ctx context.Context) {
	for start := d.began; pause(ctx, time.Until(start.Add(diesAt))); start = start.Add(cycle) {
		d.down.Store(true)
		d.say("-- outage: %s is down", star)
		if pause(ctx, time.Until(start.Add(healsAt))) {
			d.down.Store(false)
			d.say("-- %s has healed", star)
		}
	}
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

func (d *demo) keepCalling(ctx context.Context, guarded *http.Client, name, url string) {
	for next := time.Now(); pause(ctx, time.Until(next)); next = next.Add(callEvery/2 + rand.N(callEvery)) {
		response, err := protocol.Endpoint{URL: url, HTTP: guarded}.Send(ctx, http.MethodGet, "", nil)
		if err == nil {
			err = response.Body.Close()
		}
		switch {
		case name != star:
		case err == nil:
			d.succeeded.Add(1)
		case errors.Is(err, client.ErrRefused):
			d.refused.Add(1)
		default:
			d.failed.Add(1)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// spotProbes sits behind the breaker, where any call made while half-open is a probe.
func (d *demo) spotProbes(b *client.Breaker, instance string, next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		probing := b.Name() == star && b.State() == client.HalfOpen
		response, err := next.RoundTrip(r)
		if probing && err == nil {
			d.say("-- one probe for all %d instances, by %s: %s", instances, instance, response.Status)
		}
		return response, err
	})
}

func (d *demo) narrate(ctx context.Context, service protocol.Endpoint) {
	tripped := false
	for second := d.began.Add(time.Second); pause(ctx, time.Until(second)); second = second.Add(time.Second) {
		b, err := protocol.Call[protocol.Breaker](ctx, service, http.MethodGet, "/v1/breakers/"+star, nil)
		if err != nil {
			continue // an operator may have just deleted it
		}
		if b.Trip != nil && b.Override == nil && !tripped {
			d.say("-- trip: %s", b.Trip.Summary)
		}
		tripped = b.Trip != nil
		shown := string(b.State)
		if b.Override != nil {
			shown = "forced " + shown
		} else if b.AdmitPercent > 0 && b.AdmitPercent < 100 {
			shown = fmt.Sprintf("ramp %d%%", b.AdmitPercent)
		}
		ok, failed, refused := d.succeeded.Swap(0), d.failed.Swap(0), d.refused.Swap(0)
		bar := func(mark string, n int64) string { return strings.Repeat(mark, int(min(n+4, 250)/5)) }
		d.say("%-13s ok %3d  failed %3d  refused %3d  %s", shown, ok, failed, refused, bar("#", ok)+bar("x", failed)+bar(".", refused))
	}
}

func (d *demo) say(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintf(d.out, "%6.1fs  %s\n", time.Since(d.began).Seconds(), fmt.Sprintf(format, args...))
}
