package client

import (
	"cmp"
	"slices"
)

// Stats counts one breaker's calls in this process. The counts start again if
// the client lets go of the breaker, after minutes in which nothing used or held it.
type Stats struct {
	Name                         string
	State                        State
	Successes, Failures, Ignored int64
	// Refusals includes, in shadow mode, the calls that would have been refused.
	Refusals  map[Reason]int64
	Fallbacks int64
}

// Stats returns the counts of every breaker, in order of name.
func (c *Client) Stats() []Stats {
	var all []Stats
	for b := range c.registry.all() {
		sum := b.tally.sum()
		b.mu.Lock()
		recorded := b.recorded
		b.mu.Unlock()
		stats := Stats{
			Name: b.name, State: b.State(), Successes: int64(sum.succeeded) + recorded.Successes, Failures: recorded.Failures,
			Ignored: recorded.Ignored, Refusals: map[Reason]int64{}, Fallbacks: b.fallbacks.Load(),
		}
		for code, reason := range reasons {
			stats.Refusals[reason] = int64(sum.refused[code])
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b Stats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
