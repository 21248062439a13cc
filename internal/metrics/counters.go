// Package metrics exposes the service to Prometheus. Counters hold what this
// replica's scripts did, so they sum across replicas. Gauges hold what the
// store says, so every replica reports the same.
package metrics

import (
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// maxHistograms bounds the breakers with a latency histogram, which has 24 series.
	maxHistograms = 1000
	// One bucket of the histogram spans a doubling.
	histogramBuckets = state.LatencyBuckets/state.LatencyBucketsPerDoubling + 1
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("circuit_breaker_"+name, help, append([]string{"name"}, labels...), nil)
}

var (
	callsDesc       = describe("calls_total", "Calls by outcome. Stale ones ended after their generation did.", "outcome")
	slowDesc        = describe("slow_calls_total", "Calls that took slow_call or longer.")
	refusalsDesc    = describe("refusals_total", "Calls refused, or in shadow mode calls that would have been.")
	reasonsDesc     = describe("refusals_by_reason_total", "Those of the refusals that gave a reason.", "reason")
	kindsDesc       = describe("failures_total", "Failures that have a kind, by that kind.", "kind")
	shadowedDesc    = describe("shadowed_calls_total", "Refusals that shadow mode let through, and how those calls ended.", "outcome")
	probesDesc      = describe("probes_total", "Probes by outcome.", "outcome")
	transitionsDesc = describe("transitions_total", "Changes of state, by the state entered.", "to")
	tripsDesc       = describe("trips_total", "Times that failures took a circuit out of closed.")
	latencyDesc     = describe("call_duration_seconds", "Duration of successful calls, sampled by busy clients.")
)

type tally struct {
	calls, probes state.Counts
	labels        store.Labels
	// transitions is indexed by the severity of the state entered.
	transitions [3]int64
	trips       int64
	latency     *histogram
	// fresh is set by each effect, and cleared by Retain.
	fresh bool
}

type histogram struct {
	buckets [histogramBuckets]uint64
	seconds float64
}

// Counters accumulates the effects of this replica's scripts.
type Counters struct {
	mu         sync.Mutex
	byName     map[string]*tally
	histograms int
}

// NewCounters returns empty counters.
func NewCounters() *Counters { return &Counters{byName: map[string]*tally{}} }

// Observe adds one effect.
func (c *Counters) Observe(effect store.Effect) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byName[effect.Name]
	if t == nil {
		t = &tally{}
		c.byName[effect.Name] = t
	}
	t.fresh = true
	t.calls.Add(effect.Counted)
	t.labels.Add(effect.Labels)
	t.probes.Add(effect.Probes)
	for _, event := range effect.Events {
		if event.From != event.To {
			t.transitions[event.To.Severity()]++
		}
		if event.IsTrip() {
			t.trips++
		}
	}
	if t.latency == nil && len(effect.Latency) > 0 && c.histograms < maxHistograms {
		t.latency = &histogram{}
		c.histograms++
	}
	if t.latency == nil {
		return
	}
	for bucket, calls := range effect.Latency {
		t.latency.buckets[(bucket+state.LatencyBucketsPerDoubling-1)/state.LatencyBucketsPerDoubling] += uint64(calls)
		t.latency.seconds += float64(calls) * state.LatencyBound(bucket).Seconds()
	}
}

// Retain forgets the breakers that are not among the sorted names. It spares
// one with an effect since the last call, which may be newer than the list.
func (c *Counters) Retain(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, t := range c.byName {
		if _, found := slices.BinarySearch(names, name); !found && !t.fresh {
			delete(c.byName, name)
			if t.latency != nil {
				c.histograms--
			}
		}
		t.fresh = false
	}
}

// collect writes one breaker's counters. Those that tell of an outage start at 0, so
// that increase() sees their first step; the rest appear with their first count.
func (c *Counters) collect(out chan<- prometheus.Metric, name string) {
	var t tally
	c.mu.Lock()
	if found := c.byName[name]; found != nil {
		if t = *found; t.latency != nil {
			t.latency = new(*t.latency)
		}
		t.labels.Kinds, t.labels.Refusals = maps.Clone(t.labels.Kinds), maps.Clone(t.labels.Refusals)
	}
	c.mu.Unlock()

	always := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), append([]string{name}, labels...)...)
	}
	once := func(desc *prometheus.Desc, value int64, labels ...string) {
		if value > 0 {
			always(desc, value, labels...)
		}
	}
	always(tripsDesc, t.trips)
	always(refusalsDesc, t.calls.Refused)
	always(callsDesc, t.calls.Successes, "success")
	always(callsDesc, t.calls.Failures, "failure")
	once(callsDesc, t.calls.Ignored, "ignored")
	once(callsDesc, t.calls.Stale, "stale")
	once(slowDesc, t.calls.Slow)
	for kind, failures := range t.labels.Kinds {
		once(kindsDesc, failures, kind)
	}
	for reason, calls := range t.labels.Refusals {
		once(reasonsDesc, calls, string(reason))
	}
	once(shadowedDesc, t.labels.Shadowed.Refused, "refused")
	once(shadowedDesc, t.labels.Shadowed.Successes, "success")
	once(shadowedDesc, t.labels.Shadowed.Failures, "failure")
	once(probesDesc, t.probes.Successes, "success")
	once(probesDesc, t.probes.Failures, "failure")
	once(probesDesc, t.probes.Ignored, "ignored")
	for _, to := range []state.State{state.Closed, state.HalfOpen, state.Open} {
		once(transitionsDesc, t.transitions[to.Severity()], string(to))
	}
	if t.latency != nil {
		out <- t.latency.metric(name)
	}
}

func (h *histogram) metric(name string) prometheus.Metric {
	var count uint64
	cumulative := map[float64]uint64{}
	for i, calls := range h.buckets {
		// The last bucket has no upper bound.
		if count += calls; i < histogramBuckets-1 {
			cumulative[state.LatencyBound(i*state.LatencyBucketsPerDoubling).Seconds()] = count
		}
	}
	return prometheus.MustNewConstHistogram(latencyDesc, count, h.seconds, cumulative, name)
}
