package otelbreaker

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client"
)

const (
	scope  = "github.com/breakerd/breakerd/pkg/client/otelbreaker"
	prefix = "circuit_breaker.client."
)

// RegisterMetrics exports the metrics of every breaker of c, until the registration is
// ended. It reads the counts when they are collected, and adds nothing to the cost of a call.
// They are calls, failures, refusals, fallbacks, state and cut_off, each prefixed "circuit_breaker.client.".
func RegisterMetrics(c *client.Client, provider metric.MeterProvider) (metric.Registration, error) {
	if c == nil || provider == nil {
		return nil, errors.New("otelbreaker: the client or the meter provider is nil")
	}
	meter := provider.Meter(scope)
	var faults []error
	counter := func(name, help string) metric.Int64Observable {
		instrument, err := meter.Int64ObservableCounter(prefix+name, metric.WithDescription(help), metric.WithUnit("{call}"))
		faults = append(faults, err)
		return instrument
	}
	gauge := func(name, help string) metric.Int64Observable {
		instrument, err := meter.Int64ObservableGauge(prefix+name, metric.WithDescription(help))
		faults = append(faults, err)
		return instrument
	}
	m := instruments{
		client:       c,
		calls:        counter("calls", "Calls made by this process, by verdict."),
		failures:     counter("failures", "Failed calls, by kind. A breaker has at most 16 kinds, and other."),
		refusals:     counter("refusals", "Calls refused, or in shadow mode calls that would have been."),
		fallbacks:    counter("fallbacks", "Uses of a fallback."),
		state:        gauge("state", "The state that this process acts on: 0 closed, 1 half-open, 2 open."),
		disconnected: gauge("cut_off", "1 while the client is not connected to the service."),
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return meter.RegisterCallback(m.observe, m.calls, m.failures, m.refusals, m.fallbacks, m.state, m.disconnected)
}

type instruments struct {
	client                                                    *client.Client
	calls, failures, refusals, fallbacks, state, disconnected metric.Int64Observable
}

func (m instruments) observe(_ context.Context, out metric.Observer) error {
	disconnected := int64(1)
	if m.client.Status().Connected {
		disconnected = 0
	}
	out.ObserveInt64(m.disconnected, disconnected)
	for _, s := range m.client.Stats() {
		observe := func(instrument metric.Int64Observable, value int64, labels ...attribute.KeyValue) {
			out.ObserveInt64(instrument, value, metric.WithAttributes(append(labels, nameKey.String(s.Name))...))
		}
		observe(m.state, int64(state.State(s.State).Severity()))
		observe(m.calls, s.Successes, verdictKey.String("success"))
		observe(m.calls, s.Failures, verdictKey.String("failure"))
		observe(m.calls, s.Ignored, verdictKey.String("ignored"))
		observe(m.fallbacks, s.Fallbacks)
		for kind, failures := range s.FailureKinds {
			observe(m.failures, failures, kindKey.String(kind))
		}
		for reason, refusals := range s.Refusals {
			observe(m.refusals, refusals, reasonKey.String(string(reason)))
		}
	}
	return nil
}
