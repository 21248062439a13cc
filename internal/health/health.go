// Package health works out whether a breaker's calls are being lost, and the words that
// explain it. The API, incidents and metrics take its answer, and none works it out again.
package health

import (
	"math"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// One failure on a quiet breaker is not yet trouble.
	fewestFailures = 2
	// Hung calls and a closed circuit's refusals are trouble from this many, and this share of the calls.
	fewestLost       = 3
	leastLostPercent = 10
)

// facts is what one reading of a breaker shows.
type facts struct {
	*store.Breaker
	policy state.Policy
	// window is the total of periods.
	periods []store.Period
	window  store.Period
	shadow  bool
	hung    hung
	// rule is the first trip rule that the calls meet, or would if there were min_calls of them.
	rule *state.Rule
}

func gather(b *store.Breaker) *facts {
	f := &facts{Breaker: b, policy: b.Policy(), periods: b.WindowPeriods()}
	for _, period := range f.periods {
		f.window.Add(period)
	}
	f.shadow = f.policy[state.Shadow] != 0 && !b.Forced
	f.hung, f.rule = f.findHung(), f.findRule()
	return f
}

// Assess returns a breaker's condition. It names instances only if the members were read.
func Assess(b *store.Breaker) protocol.Condition {
	f := gather(b)
	c := f.judge()
	c.Explanation = f.explain(c.Trouble)
	return c
}

// Judge is [Assess] without the words, for when there are many breakers to go through.
func Judge(b *store.Breaker) protocol.Condition { return gather(b).judge() }

func (f *facts) judge() protocol.Condition {
	c := protocol.Condition{Health: protocol.Degraded, Trouble: f.trouble(), Shadow: f.shadow, Hanging: f.hung.calls}
	lost := f.window.Failed() + f.window.TurnedAway() + f.hung.calls
	c.LostPercent = math.Round(1000*float64(lost)/float64(max(1, lost, f.offered()))) / 10
	if f.State == state.Closed {
		c.CutOff = f.Votes.Marks[state.MarkCutOff]
	}
	switch {
	case c.Trouble == "":
		c.Health = protocol.OK
	case c.Trouble == protocol.ForcedOpen, c.Trouble == protocol.Tripped && !f.shadow:
		c.Health = protocol.Down
	}
	return c
}

// offered counts the window's calls, made or refused.
func (f *facts) offered() int64 { return f.window.Volume() + f.window.Refused }

func (f *facts) adaptive() bool { return f.policy[state.Adaptive] != 0 }

func (f *facts) trouble() protocol.Trouble {
	switch {
	case f.Forced && f.State == state.Open:
		return protocol.ForcedOpen
	case f.State == state.HalfOpen && f.Throttle.Share > 0:
		return protocol.Throttled
	case f.State != state.Closed:
		return protocol.Tripped
	case f.Votes.Marks[state.MarkCutOff] > 0:
		return protocol.CutOff
	case f.hung.calls > 0:
		return protocol.Hanging
	case f.Now < f.Since+f.Ramp:
		return protocol.Ramping
	case f.rule != nil && f.Forced:
		return protocol.ForcedClosed
	case f.rule != nil && f.lacksCalls():
		return protocol.AwaitsMinCalls
	case f.rule != nil && f.lacksQuorum():
		return protocol.AwaitsQuorum
	case f.refusing():
		return protocol.Refusing
	case f.rule != nil, f.halfwayToTripping():
		return protocol.Failing
	}
	return ""
}

func (f *facts) findRule() *state.Rule {
	sum := f.window.WithoutYoung(f.Votes.Young)
	if max(sum.Failures, sum.Slow, f.Run) < fewestFailures || sum.Failures+sum.Slow == 0 {
		return nil
	}
	step := state.Step{Now: f.Now, Policy: f.policy}
	step.Policy[state.MinCalls] = 0
	for i, rule := range state.Rules {
		if rule.Met(&f.Circuit, &step, sum) && (!f.adaptive() || rule.Cause == state.ByFailurePercent) {
			return &state.Rules[i]
		}
	}
	return nil
}

func (f *facts) lacksCalls() bool {
	return !f.adaptive() && f.rule.Mark != state.MarkLastFailed && f.window.Finished() < f.policy[state.MinCalls]
}

func (f *facts) lacksQuorum() bool {
	failing := f.Votes.Marks[f.rule.Mark]
	return f.policy[state.QuorumPercent] > 0 && (f.belowQuorum(failing) || failing == 1 && f.Votes.Instances() > 1)
}

func (f *facts) belowQuorum(failing int64) bool {
	return 100*failing <= f.policy[state.QuorumPercent]*f.Votes.Marks[state.MarkVoter]
}

// refusing looks only at the latest calls, since a ramp that has ended leaves its refusals in the window.
func (f *facts) refusing() bool {
	var recent store.Period
	for _, period := range f.periods {
		if period.End > f.Now-f.policy[state.WindowLength]/5 {
			recent.Add(period)
		}
	}
	return isNotable(recent.TurnedAway(), recent.Volume()+recent.Refused)
}

func isNotable(lost, calls int64) bool {
	return lost >= fewestLost && 100*lost >= leastLostPercent*calls
}

func (f *facts) halfwayToTripping() bool {
	percent := f.policy[state.FailurePercent]
	return percent > 0 && f.window.Failures >= max(fewestLost, f.policy[state.MinCalls]/2) && 200*f.window.Failures >= percent*f.window.Volume()
}
