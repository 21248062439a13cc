package client

import (
	"cmp"
	"maps"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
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

// totals is all that a breaker has counted.
type totals struct {
	successes, failures, ignored int64
	kinds                        state.Kinds
	refusals                     [len(state.Reasons)]int64
}

func (t *totals) add(o core.Outcomes) {
	t.successes, t.failures, t.ignored = t.successes+o.Successes, t.failures+o.Failures, t.ignored+o.Ignored
	t.kinds.Add(o.Kind, o.Failures)
}

// Stats returns the counts of every breaker, in order of name.
func (c *Client) Stats() []Stats {
	var all []Stats
	for b := range c.registry.all() {
		var t totals
		b.update(func(int64) {
			t = b.totals
			t.kinds = maps.Clone(t.kinds)
		})
		stats := Stats{
			Name: b.name, State: b.State(), Successes: t.successes, Failures: t.failures,
			Ignored: t.ignored, FailureKinds: t.kinds, Refusals: map[Reason]int64{}, Fallbacks: b.fallbacks.Load(),
		}
		for i, refusals := range t.refusals {
			stats.Refusals[Reason(state.Reasons[i])] = refusals
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b Stats) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
