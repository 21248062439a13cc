// Package otelbreaker puts what a client's breakers do into OpenTelemetry.
//
//	otelbreaker.AnnotateSpans(c)
//	registration, err := otelbreaker.RegisterMetrics(c, otel.GetMeterProvider())
package otelbreaker

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

const (
	nameKey    = attribute.Key("circuit_breaker.name")
	stateKey   = attribute.Key("circuit_breaker.state")
	verdictKey = attribute.Key("circuit_breaker.verdict")
	reasonKey  = attribute.Key("circuit_breaker.refusal_reason")
	kindKey    = attribute.Key("circuit_breaker.failure_kind")
)

// AnnotateSpans has every call on c's breakers, through any adapter, describe itself on the
// span in its context. It starts no spans. The attributes are the span's latest call's;
// each refusal and failure is also an event, so that a later call does not hide it.
//
// The attributes are name, state, verdict (success, failure, ignored or refused), refusal_reason and failure_kind,
// and the events refused and failure, each prefixed "circuit_breaker.". A verdict after the span's end is not on it.
func AnnotateSpans(c *client.Client) {
	if c != nil {
		adapter.Observe(c, annotate)
	}
}

func annotate(ctx context.Context, call adapter.Observation) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	// Empty values are set too, since nothing else removes those of an earlier call.
	attributes := []attribute.KeyValue{
		nameKey.String(call.Name), stateKey.String(call.State), verdictKey.String(call.Verdict),
		reasonKey.String(call.Reason), kindKey.String(call.Kind),
	}
	span.SetAttributes(attributes...)
	if call.Verdict == "refused" || call.Verdict == "failure" {
		span.AddEvent("circuit_breaker."+call.Verdict, trace.WithAttributes(attributes...))
	}
}
