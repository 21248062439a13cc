package prombreaker_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/prombreaker"
)

func ExampleNewCollector() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(prombreaker.NewCollector(c.Client))

	stripe, _ := c.Breaker("stripe")
	ctx, charge := context.Background(), func(context.Context) error { return nil }
	_ = stripe.Do(ctx, charge)
	_ = stripe.Do(ctx, func(context.Context) error { return context.DeadlineExceeded })
	c.ForceOpen("stripe")
	_ = stripe.DoWithFallback(ctx, charge, func(context.Context, error) error { return nil })

	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest("GET", "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if !strings.HasPrefix(line, "#") && !strings.HasSuffix(line, " 0\n") {
			fmt.Print(line)
		}
	}
	// Output:
	// circuit_breaker_client_calls_total{name="stripe",outcome="failure"} 1
	// circuit_breaker_client_calls_total{name="stripe",outcome="success"} 1
	// circuit_breaker_client_cut_off 1
	// circuit_breaker_client_failures_total{kind="timeout",name="stripe"} 1
	// circuit_breaker_client_fallbacks_total{name="stripe"} 1
	// circuit_breaker_client_refusals_total{name="stripe",reason="forced_open"} 1
	// circuit_breaker_client_state{name="stripe"} 2
}
