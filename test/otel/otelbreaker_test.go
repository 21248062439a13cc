package otelbreaker_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/otelbreaker"
)

func succeed(context.Context) error { return nil }
func timeOut(context.Context) error { return context.DeadlineExceeded }

// words leaves out the empty attributes, and the prefix that all share.
func words(attributes []attribute.KeyValue) string {
	var all []string
	for _, a := range attributes {
		if a.Value.AsString() != "" {
			all = append(all, strings.TrimPrefix(string(a.Key), "circuit_breaker.")+"="+a.Value.AsString())
		}
	}
	return strings.Join(all, " ")
}

func ExampleAnnotateSpans() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	stripe, _ := c.Breaker("stripe")
	otelbreaker.AnnotateSpans(c.Client)

	recorder := tracetest.NewSpanRecorder()
	ctx, span := trace.NewTracerProvider(trace.WithSpanProcessor(recorder)).Tracer("shop").Start(context.Background(), "checkout")
	_ = stripe.Do(ctx, timeOut)
	c.ForceOpen("stripe")
	_ = stripe.Do(ctx, succeed)
	c.Reset("stripe")
	_ = stripe.Do(ctx, succeed)
	span.End()

	for _, event := range recorder.Ended()[0].Events() {
		fmt.Println(event.Name, words(event.Attributes))
	}
	fmt.Println(words(recorder.Ended()[0].Attributes()))
	// Output:
	// circuit_breaker.failure name=stripe state=closed verdict=failure failure_kind=timeout
	// circuit_breaker.refused name=stripe state=open verdict=refused refusal_reason=forced_open
	// name=stripe state=closed verdict=success
}

func TestAnAdapterAndAShadowedCallAnnotateTheCallersSpan(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) }))
	defer s.Close()
	c, recorder := clienttest.NewClient(t), tracetest.NewSpanRecorder()
	otelbreaker.AnnotateSpans(c.Client)
	b, _ := c.Breaker("api", client.WithPolicy(client.Policy{FailureCount: 1, Shadow: true}))
	tracer := trace.NewTracerProvider(trace.WithSpanProcessor(recorder)).Tracer("shop")
	for i, want := range []string{
		"name=api state=closed verdict=failure failure_kind=http_503",
		"name=api state=open verdict=failure refusal_reason=local_open failure_kind=http_503",
	} {
		ctx, span := tracer.Start(t.Context(), "request")
		request, _ := http.NewRequestWithContext(ctx, "GET", s.URL, nil)
		response, err := client.Transport(b, s.Client().Transport).RoundTrip(request)
		Must(t, err)
		Must(t, response.Body.Close())
		span.End()
		Equal(t, "attributes", words(recorder.Ended()[i].Attributes()), want)
	}
	Equal(t, "allocations without a span", testing.AllocsPerRun(100, func() {
		plain, _ := c.Breaker("plain")
		_ = plain.Do(t.Context(), succeed)
	}), 0)
}

// A busy breaker has a short cut for most of its successes.
func TestEverySuccessOfABusyBreakerIsOnItsSpan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, recorder := clienttest.NewClient(t), tracetest.NewSpanRecorder()
		otelbreaker.AnnotateSpans(c.Client)
		b, _ := c.Breaker("api")
		tracer := trace.NewTracerProvider(trace.WithSpanProcessor(recorder)).Tracer("shop")
		for range 5000 {
			ctx, span := tracer.Start(t.Context(), "request")
			Must(t, b.Do(ctx, succeed))
			span.End()
			time.Sleep(100 * time.Microsecond)
		}
		for _, span := range recorder.Ended() {
			Equal(t, "attributes", words(span.Attributes()), "name=api state=closed verdict=success")
		}
	})
}

func ExampleRegisterMetrics() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	reader, ctx := metric.NewManualReader(), context.Background()
	_, _ = otelbreaker.RegisterMetrics(c.Client, metric.NewMeterProvider(metric.WithReader(reader)))

	stripe, _ := c.Breaker("stripe")
	_ = stripe.Do(ctx, succeed)
	_ = stripe.Do(ctx, timeOut)
	c.ForceOpen("stripe")
	_ = stripe.DoWithFallback(ctx, succeed, func(context.Context, error) error { return nil })

	var collected metricdata.ResourceMetrics
	_ = reader.Collect(ctx, &collected)
	var lines []string
	for _, m := range collected.ScopeMetrics[0].Metrics {
		sum, _ := m.Data.(metricdata.Sum[int64])
		gauge, _ := m.Data.(metricdata.Gauge[int64])
		for _, point := range append(sum.DataPoints, gauge.DataPoints...) {
			if point.Value != 0 {
				lines = append(lines, fmt.Sprintf("%s{%s} %d", m.Name, words(point.Attributes.ToSlice()), point.Value))
			}
		}
	}
	slices.Sort(lines)
	fmt.Println(strings.Join(lines, "\n"))
	// Output:
	// circuit_breaker.client.calls{name=stripe verdict=failure} 1
	// circuit_breaker.client.calls{name=stripe verdict=success} 1
	// circuit_breaker.client.cut_off{} 1
	// circuit_breaker.client.failures{failure_kind=timeout name=stripe} 1
	// circuit_breaker.client.fallbacks{name=stripe} 1
	// circuit_breaker.client.refusals{name=stripe refusal_reason=forced_open} 1
	// circuit_breaker.client.state{name=stripe} 2
}
