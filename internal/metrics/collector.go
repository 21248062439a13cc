package metrics

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/watch"
)

var (
	stateDesc     = describe("state", "The effective state: 0 closed, 1 half-open, 2 open.")
	notClosedDesc = describe("not_closed_seconds", "Time since the circuit was last closed. Absent while it is closed.")
	shadowDesc    = describe("shadow", "1 for a circuit that is not closed but refuses nothing, being in shadow mode.")
	shareDesc     = describe("admitted_share", "The share of calls admitted, from 0 to 1. Absent while all are.")
	forcedDesc    = describe("forced", "1 during an override. Absent otherwise.")
	expiryDesc    = describe("forced_remaining_seconds", "Time until the override expires; +Inf for one that never does.")
	storeUpDesc   = prometheus.NewDesc("breakerd_store_up", "Whether this replica is following a store that takes writes.", nil, nil)
	breakersDesc  = prometheus.NewDesc("breakerd_breakers", "Breakers in the namespace.", nil, nil)
)

// Collector reports every breaker. While the store cannot be read it reports none,
// rather than states that may be wrong.
type Collector struct {
	Store    *store.Store
	Mirror   *watch.Mirror
	Counters *Counters
}

// Describe sends nothing, which marks the collector as unchecked: its series come and go.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	names, err := c.names(context.Background())
	if err != nil {
		gauge(storeUpDesc, 0)
		return
	}
	if c.Mirror.Healthy() {
		gauge(storeUpDesc, 1)
	} else {
		gauge(storeUpDesc, 0)
	}
	gauge(breakersDesc, float64(len(names)))
	views, policies := c.Mirror.Views(), c.Store.Policies()
	for _, name := range names {
		view := views[name]
		gauge(stateDesc, float64(view.State.Severity()), name)
		c.Counters.collect(out, name)
		if view.State.Severity() > 0 {
			gauge(notClosedDesc, state.Duration(view.Down).Seconds(), name)
			if !view.Forced && state.Resolve(view.Declared, policies.For(name), view.Live)[state.Shadow] != 0 {
				gauge(shadowDesc, 1, name)
			}
		}
		if admitted := view.Admitted(); admitted < 1 && view.State != "" {
			gauge(shareDesc, admitted, name)
		}
		if view.Forced {
			left := state.Duration(view.Left).Seconds()
			if view.Forever {
				left = math.Inf(1)
			}
			gauge(forcedDesc, 1, name)
			gauge(expiryDesc, left, name)
		}
	}
}

// names lists the breakers, and drops the counters of those that are gone.
func (c Collector) names(ctx context.Context) ([]string, error) {
	if c.Mirror.Access() == watch.NoAccess {
		return nil, watch.ErrUnhealthy
	}
	names, err := c.Store.AllNames(ctx)
	if err == nil {
		c.Counters.Retain(names)
	}
	return names, err
}

// Prune keeps the counters bounded on a replica that nobody scrapes, until the context ends.
func (c Collector) Prune(ctx context.Context) {
	for tick := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			_, _ = c.names(ctx) // the next tick tries again
		}
	}
}
