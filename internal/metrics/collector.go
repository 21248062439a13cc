package metrics

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/watch"
)

var (
	stateDesc     = describe("state", "The effective state: 0 closed, 1 half-open, 2 open.")
	notClosedDesc = describe("not_closed_seconds", "Time since the circuit was last closed. Absent while it is closed.")
	shadowDesc    = describe("shadow", "1 for a breaker that is not ok but refuses nothing, being in shadow mode.")
	shareDesc     = describe("admitted_share", "The share of calls admitted, from 0 to 1. Absent while all are.")
	limitDesc     = describe("limit_calls_per_second", "The calls a second that adaptive mode holds the fleet to, by the sign that last cut them. Absent while it does not.", "why")
	modeDesc      = describe("mode", "1 for the mode that is in force. Absent unless it is degraded or down.", "mode")
	quotaDesc     = describe("rate_limit_per_second", "The policy's rate_limit, as permits a second. Absent if there is none.")
	maxWaitDesc   = describe("max_wait_seconds", "How long a call may wait for a permit. Absent if there is no rate_limit.")
	forcedDesc    = describe("forced", "1 during an override. Absent otherwise.")
	expiryDesc    = describe("forced_remaining_seconds", "Time until the override expires; +Inf for one that never does.")
	healthDesc    = describe("health", "Whether calls are being lost: 0 none are known to be, 1 degraded, 2 down. Absent while the store takes no writes.")
	lostDesc      = describe("lost_share", "The share of the window's calls that failed, hang or were really refused. Absent unless it is degraded or down.")
	hangingDesc   = describe("hanging_calls", "Calls that have run for much longer than healthy ones do. Absent while there are none.")
	cutOffDesc    = describe("cut_off_instances", "Instances that are locally open, and so have stopped their own calls. Absent while there are none.")
	storeUpDesc   = prometheus.NewDesc("breakerd_store_up", "Whether this replica is following a store that takes writes.", nil, nil)
	standingDesc  = prometheus.NewDesc("breakerd_standing_overrides", "Standing overrides that are active or upcoming.", []string{"status"}, nil)
	breakersDesc  = prometheus.NewDesc("breakerd_breakers", "Breakers in the namespace.", nil, nil)
)

// Collector reports every breaker. While the store cannot be read it reports none,
// rather than states that may be wrong.
type Collector struct {
	Store    *store.Store
	Mirror   *watch.Mirror
	Counters *Counters
	// Scope, if set, limits the breakers that are reported.
	Scope state.Patterns
}

// Describe sends nothing, which marks the collector as unchecked: its series come and go.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	names, err := c.names(context.Background())
	views := c.Mirror.Views()
	var troubled map[string]trouble
	if err == nil {
		troubled, err = c.troubled(context.Background(), views)
	}
	if err != nil {
		gauge(storeUpDesc, 0)
		return
	}
	if c.Mirror.Healthy() {
		gauge(storeUpDesc, 1)
	} else {
		gauge(storeUpDesc, 0)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !c.Scope.Match(name) })
	gauge(breakersDesc, float64(len(names)))
	for status, count := range c.countStandings() {
		gauge(standingDesc, float64(count), string(status))
	}
	file := c.Store.Policies()
	for _, name := range names {
		view := views[name]
		gauge(stateDesc, float64(view.State.Severity()), name)
		c.Counters.collect(out, name)
		condition := troubled[name]
		inTrouble := condition.Health.Losing()
		if view.State.Severity() > 0 {
			gauge(notClosedDesc, state.Duration(condition.down).Seconds(), name)
		}
		if held := condition.controller; held.Rate > 0 {
			gauge(limitDesc, held.Rate, name, string(held.Why))
		}
		if !c.Store.TakesNoWrites() && condition.Trouble != protocol.Uncounted {
			gauge(healthDesc, float64(condition.Health.Severity()), name)
		}
		if inTrouble {
			gauge(lostDesc, condition.LostPercent/100, name)
			gauge(modeDesc, 1, name, condition.mode)
		}
		// The mirror holds every breaker that has a rate_limit in code or in a live edit.
		if policy := state.Resolve(view.Declared, file.For(name), view.Live); policy[state.RateLimit] > 0 {
			gauge(quotaDesc, state.Rate(policy[state.RateLimit]).PerSecond(), name)
			gauge(maxWaitDesc, state.Duration(policy[state.MaxWait]).Seconds(), name)
		}
		if condition.Shadow {
			gauge(shadowDesc, 1, name)
		}
		if condition.Hanging > 0 {
			gauge(hangingDesc, float64(condition.Hanging), name)
		}
		if condition.CutOff > 0 {
			gauge(cutOffDesc, float64(condition.CutOff), name)
		}
		if condition.Health != "" && condition.admitted < 1 {
			gauge(shareDesc, condition.admitted, name)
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

func (c Collector) countStandings() map[protocol.StandingStatus]int {
	counts, now := map[protocol.StandingStatus]int{protocol.Active: 0, protocol.Upcoming: 0}, c.Store.Now()
	for _, o := range c.Store.Standings() {
		if !o.Over(now) && c.Scope.Overlap(o.Match) {
			counts[protocol.DescribeStanding(&o, now).Status]++
		}
	}
	return counts
}

// trouble is what the gauges say of a breaker that may not be ok.
type trouble struct {
	protocol.Condition
	controller state.Controller
	mode       string
	admitted   float64
	// down is the time since the circuit was last closed.
	down int64
}

// troubled returns the breakers that are losing calls or are not plainly closed. It reads no others, since there can be very many.
func (c Collector) troubled(ctx context.Context, views map[string]state.View) (map[string]trouble, error) {
	names, err := incident.Losing(ctx, c.Store)
	if err != nil {
		return nil, err
	}
	for name, view := range views {
		if view.State != state.Closed || view.Ramp > 0 {
			names = append(names, name)
		}
	}
	troubled := map[string]trouble{}
	unread, err := store.Skipped(c.Store.Glance(ctx, names, func(b *store.Breaker) {
		policy := b.Policy()
		troubled[b.Name] = trouble{health.Judge(b), b.Controller, policy.Mode(), health.AdmittedPercent(b) / 100, b.Now - b.DownSince}
	}))
	for _, name := range unread {
		troubled[name] = trouble{Condition: protocol.Condition{Trouble: protocol.Uncounted}}
	}
	return troubled, err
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
