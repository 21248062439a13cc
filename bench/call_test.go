package bench

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/breakerd/breakerd/bench/peers"
	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// everyCore runs call, which reports whether it was admitted, on all cores at once.
func everyCore(b *testing.B, name string, admitted bool, call func() bool) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if call() != admitted {
					b.Errorf("admitted is %t", !admitted)
					return
				}
			}
		})
	})
}

func nothing() (struct{}, error) { return struct{}{}, nil }

func BenchmarkCallSuccess(b *testing.B) {
	r, ctx := newRig(b), context.Background()
	dep, failsafe, gobreaker := r.breakers(r.clients(1), "dep")[0], peers.Failsafe(), peers.Gobreaker()
	everyCore(b, "impl=failsafe-go", true, func() bool {
		admitted := failsafe.TryAcquirePermit()
		failsafe.RecordSuccess()
		return admitted
	})
	everyCore(b, "impl=gobreaker", true, func() bool {
		_, err := gobreaker.Execute(nothing)
		return err == nil
	})
	everyCore(b, "impl=breakerd", true, func() bool { return dep.Do(ctx, succeed) == nil })
	quota := r.breakers(r.clients(1), "quota", client.WithPolicy(client.Policy{RateLimit: "1000000000/s"}))[0]
	everyCore(b, "impl=far-below-rate_limit", true, func() bool { return quota.Do(ctx, succeed) == nil })
	// A call with a deadline is timed once healthy calls are known to take a while, in case the deadline is too short to be fair.
	slow := r.breakers(r.clients(1), "slow")[0]
	r.Await("slow", "has learned how long calls take", func(b protocol.Breaker) bool {
		_ = slow.Do(ctx, func(context.Context) error { time.Sleep(5 * time.Millisecond); return nil })
		return b.Adaptive != nil && b.Adaptive.HangAfter == 1000
	})
	limited, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	everyCore(b, "impl=with-deadline", true, func() bool { return slow.Do(limited, succeed) == nil })
}

func BenchmarkCallRefusal(b *testing.B) {
	r, ctx := newRig(b), context.Background()
	r.Trip("dep", "1h")
	dep, gobreaker := r.breakers(r.clients(1), "dep")[0], peers.Gobreaker()
	for range 20 {
		_, _ = gobreaker.Execute(func() (struct{}, error) { return struct{}{}, testfleet.ErrDown })
	}
	everyCore(b, "impl=gobreaker", false, func() bool {
		_, err := gobreaker.Execute(nothing)
		return err == nil
	})
	everyCore(b, "impl=breakerd", false, func() bool { return dep.Do(ctx, succeed) == nil })
}

func BenchmarkCallOptions(b *testing.B) {
	r, ctx := newRig(b), context.Background()
	clients := r.clients(1)
	with := func(name string, policy client.Policy) *client.Breaker {
		return r.breakers(clients, name, client.WithPolicy(policy))[0]
	}
	for _, dep := range []*client.Breaker{
		with("max_concurrent", client.Policy{MaxConcurrent: 100}),
		with("slow_call", client.Policy{SlowCall: time.Minute}),
		with("call_timeout", client.Policy{CallTimeout: time.Minute}),
		with("all_three", client.Policy{MaxConcurrent: 100, SlowCall: time.Minute, CallTimeout: time.Minute}),
	} {
		everyCore(b, dep.Name(), true, func() bool { return dep.Do(ctx, succeed) == nil })
	}
	everyCore(b, "context.WithTimeout_alone", true, func() bool {
		_, cancel := context.WithTimeout(ctx, time.Minute)
		cancel()
		return true
	})
	plain := with("plain", client.Policy{})
	everyCore(b, "Allow_and_Done", true, func() bool {
		permit, err := plain.Allow(ctx)
		permit.Done(nil)
		return err == nil
	})
}

// The transports take turns request by request, since the machine drifts by more than they differ.
func BenchmarkTransport(b *testing.B) {
	r := newRig(b)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	defer server.Close()
	bare, clients := server.Client().Transport, r.clients(1)
	transports := []http.RoundTripper{bare, client.Transport(r.breakers(clients, "dep")[0], bare), client.HostTransport(clients[0], bare)}
	request, err := http.NewRequest("GET", server.URL, nil)
	Must(b, err)
	var took [3][]time.Duration
	for turn := 0; b.Loop(); turn++ {
		for i := range transports {
			i = (i + turn) % len(transports)
			took[i] = append(took[i], timed(func() {
				response, err := transports[i].RoundTrip(request)
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}))
		}
	}
	base := median(took[0])
	report(b, map[string]float64{"bare-sec": base, "Transport/bare": median(took[1]) / base, "HostTransport/bare": median(took[2]) / base})
}
