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
	// stuck counts the calls that have run for far longer than healthy ones do, if they are enough to matter.
	stuck int64
	// rule is the mark of the first trip rule that the calls meet, or would if there were min_calls of them.
	rule state.Mark
}

func gather(b *store.Breaker) *facts {
	f := &facts{Breaker: b, policy: b.Policy(), periods: b.WindowPeriods()}
	for _, period := range f.periods {
		f.window.Add(period)
	}
	f.shadow = f.policy[state.Shadow] != 0 && !b.Forced
	f.stuck, f.rule = f.findStuck(), f.findRule()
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
	c := protocol.Condition{Health: protocol.Degraded, Trouble: f.trouble(), Shadow: f.shadow, Hanging: f.stuck}
	lost := f.window.Failed() + f.window.TurnedAway() + f.stuck
	c.LostPercent = math.Round(1000*float64(lost)/float64(max(1, lost, f.offered()))) / 10
	if f.State == state.Closed {
		c.CutOff = f.Votes.Marks[state.MarkLocallyOpen]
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
	case f.State == state.HalfOpen && f.adaptive():
		return protocol.Throttled
	case f.State != state.Closed:
		return protocol.Tripped
	case f.Votes.Marks[state.MarkLocallyOpen] > 0:
		return protocol.CutOff
	case f.stuck > 0:
		return protocol.Hanging
	case f.Now < f.Since+f.Ramp:
		return protocol.Ramping
	case f.rule != "" && f.Forced:
		return protocol.ForcedClosed
	case f.rule != "" && f.lacksCalls():
		return protocol.AwaitsMinCalls
	case f.rule != "" && f.lacksQuorum():
		return protocol.AwaitsQuorum
	case f.refusing():
		return protocol.Refusing
	case f.rule != "", f.halfwayToTripping():
		return protocol.Failing
	}
	return ""
}

// findStuck leaves out the odd long call among many that finish. A pool of workers that all hang is few calls, but it is all that there are.
func (f *facts) findStuck() int64 {
	stuck, recent := f.Votes.Stuck, f.recent()
	if isNotable(stuck, recent.Finished()) || stuck >= fewestFailures && recent.Successes == 0 {
		return stuck
	}
	return 0
}

// findRule only chooses the words for a circuit that is still closed. scripts/lua/lib/verdict.lua decides when it opens.
func (f *facts) findRule() state.Mark {
	sum, p := f.window.Counts, &f.policy
	sum.Started -= f.Votes.JustStarted
	reaches := func(calls int64, field state.Field) bool {
		return p[field] > 0 && calls > 0 && sum.Percent(calls) >= float64(p[field])
	}
	switch {
	case max(sum.Failures, sum.Slow, f.Run) < fewestFailures || sum.Failures+sum.Slow == 0:
	case reaches(sum.Failures, state.FailurePercent):
		return state.MarkFailing
	case f.adaptive():
	case reaches(sum.Slow, state.SlowPercent):
		return state.MarkSlow
	case p[state.FailureCount] > 0 && sum.Failures >= p[state.FailureCount],
		p[state.ConsecutiveFailures] > 0 && f.Run >= p[state.ConsecutiveFailures] && f.Now-f.RunSince >= p[state.ConsecutiveFor]:
		return state.MarkLastFailed
	}
	return ""
}

func (f *facts) lacksCalls() bool {
	return !f.adaptive() && f.rule != state.MarkLastFailed && f.window.Finished() < f.policy[state.MinCalls]
}

func (f *facts) lacksQuorum() bool {
	failing := f.Votes.Marks[f.rule]
	return f.policy[state.QuorumPercent] > 0 && (f.belowQuorum(failing) || failing == 1 && f.Votes.Instances() > 1)
}

func (f *facts) belowQuorum(failing int64) bool {
	return 100*failing <= f.policy[state.QuorumPercent]*f.Votes.Marks[state.MarkVoter]
}

// recent totals the last fifth of the window.
func (f *facts) recent() (recent store.Period) {
	for _, period := range f.periods {
		if period.End > f.Now-f.policy[state.WindowLength]/5 {
			recent.Add(period)
		}
	}
	return recent
}

// refusing looks only at the latest calls, and only for reasons that last: a ramp that has ended leaves its refusals in the window.
func (f *facts) refusing() bool {
	recent := f.recent()
	over := recent.Refusals[state.RefusedRamp] + recent.Refusals[state.RefusedOpen] + recent.Refusals[state.RefusedProbing] + recent.Refusals[state.RefusedForced]
	return isNotable(recent.TurnedAway()-over, recent.Volume()+recent.Refused)
}

// MayHang reports whether calls are stuck, so that time alone could change the breaker's health.
func MayHang(b *store.Breaker) bool { return b.Votes.Stuck > 0 }

// Traffic returns the calls a second that were made or refused, and that succeeded, over the last few seconds.
func Traffic(b *store.Breaker) (demand, served float64) {
	var sum store.Period
	from := b.Now
	for _, period := range b.WindowPeriods() {
		if period.End > b.Now-b.Policy()[state.WindowLength]/5 {
			sum.Add(period)
			from = period.Start
		}
	}
	seconds := max(1, float64(b.Now-from)/1000)
	return float64(sum.Volume()+sum.Refused) / seconds, float64(sum.Successes) / seconds
}

func isNotable(lost, calls int64) bool {
	return lost >= fewestLost && 100*lost >= leastLostPercent*calls
}

func (f *facts) halfwayToTripping() bool {
	percent := f.policy[state.FailurePercent]
	return percent > 0 && f.window.Failures >= max(fewestLost, f.policy[state.MinCalls]/2) && 200*f.window.Failures >= percent*f.window.Volume()
}
