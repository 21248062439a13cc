package client

import (
	"cmp"
	"maps"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// Stats counts one breaker's calls in this process. The counts start again if
// the client lets go of the breaker, after minutes in which nothing used or held it.
type Stats struct {
	Name                         string
	State                        State
	Successes, Failures, Ignored int64
	// FailureKinds splits Failures by kind, such as "timeout". Past 16 kinds the rest count as "other".
	FailureKinds map[string]int64
	// Refusals includes, in shadow mode, the calls that would have been refused.
	Refusals  map[Reason]int64
	Fallbacks int64
}

// Stats returns the counts of every breaker, in order of name.
func (c *Client) Stats() []Stats {
	var all []Stats
	for b := range c.registry.all() {
		var totals state.Counts
		var kinds state.Kinds
		b.update(func(int64) { totals, kinds = b.totals, maps.Clone(b.kinds) })
		stats := Stats{
			Name: b.name, State: b.State(), Successes: totals.Successes, Failures: totals.Failures,
			Ignored: totals.Ignored, FailureKinds: kinds, Refusals: map[Reason]int64{}, Fallbacks: b.fallbacks.Load(),
		}
		for i, refusals := range b.counter.Refusals() {
			stats.Refusals[reasons[i]] = refusals
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b Stats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
