// Package prombreaker exports a client's metrics to Prometheus.
package prombreaker

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("circuit_breaker_client_"+name, help, labels, nil)
}

var (
	callsDesc        = describe("calls_total", "Calls made by this process, by outcome.", "name", "outcome")
	failuresDesc     = describe("failures_total", "Failed calls, by kind. A breaker has at most 16 kinds, and other.", "name", "kind")
	refusalsDesc     = describe("refusals_total", "Calls refused, or in shadow mode calls that would have been.", "name", "reason")
	fallbacksDesc    = describe("fallbacks_total", "Uses of a fallback.", "name")
	stateDesc        = describe("state", "The state that this process acts on: 0 closed, 1 half-open, 2 open.", "name")
	disconnectedDesc = describe("cut_off", "1 while the client is not connected to the service.")
)

type collector struct{ client *client.Client }

// NewCollector returns a collector of every breaker of c. It reads the counts
// when it is scraped, and adds nothing to the cost of a call.
func NewCollector(c *client.Client) prometheus.Collector { return collector{c} }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{callsDesc, failuresDesc, refusalsDesc, fallbacksDesc, stateDesc, disconnectedDesc} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	if c.client == nil {
		out <- prometheus.NewInvalidMetric(disconnectedDesc, errors.New("prombreaker: the client is nil"))
		return
	}
	disconnected := 1.0
	if c.client.Status().Connected {
		disconnected = 0
	}
	out <- prometheus.MustNewConstMetric(disconnectedDesc, prometheus.GaugeValue, disconnected)
	count := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	for _, s := range c.client.Stats() {
		out <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, float64(state.State(s.State).Severity()), s.Name)
		count(callsDesc, s.Successes, s.Name, "success")
		count(callsDesc, s.Failures, s.Name, "failure")
		count(callsDesc, s.Ignored, s.Name, "ignored")
		count(fallbacksDesc, s.Fallbacks, s.Name)
		for kind, failures := range s.FailureKinds {
			count(failuresDesc, failures, s.Name, kind)
		}
		for reason, refusals := range s.Refusals {
			count(refusalsDesc, refusals, s.Name, string(reason))
		}
	}
}
