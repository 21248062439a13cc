// Package health works out whether a breaker's calls are being lost, and the words that
// explain it. The API, incidents and metrics take its answer, and none works it out again.
//
// The answer comes from the breaker's series of calls. The circuit's state only explains it.
package health

import (
	"math"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// shortestWindow stands in for a window so short that it could pass between two reports.
	shortestWindow = 3000
	// A quiet breaker may not be called for longer than a window. While its circuit stays open, its last counts stand for this many.
	trippedWindows = 20
)

// Window is how long, in milliseconds, a breaker's counts are fresh.
func Window(b *store.Breaker) int64 { return max(shortestWindow, b.Policy()[state.WindowLength]) }

// facts is what one reading of a breaker shows.
type facts struct {
	*store.Breaker
	policy state.Policy
	window int64
	shadow bool
	series Series
	// fresh is the part of the series within span of now, and sum its total.
	fresh Series
	span  int64
	sum   tally
}

func gather(b *store.Breaker) *facts {
	f := &facts{Breaker: b, policy: b.Policy(), window: Window(b)}
	f.shadow = f.policy[state.Shadow] != 0 && !b.Forced
	f.series = Series(b.Series()).Since(b.Now - max(store.SeriesMemory, trippedWindows*f.window))
	f.span = f.window
	if len(f.series.Since(b.Now-f.span)) == 0 && f.mayStillBeDown() {
		f.span *= trippedWindows
	}
	f.fresh = f.series.Since(b.Now - f.span)
	f.sum = f.fresh.total()
	// Calls that were stuck and have since ended are counted as what they came to.
	f.sum.stuck = min(f.sum.stuck, b.Votes.Stuck)
	return f
}

// mayStillBeDown reports whether a breaker with no fresh counts has tripped on evidence that silence does not undo.
// An overload is undone: it ends when the callers stop.
func (f *facts) mayStillBeDown() bool {
	overloaded := f.State == state.HalfOpen && f.adaptive()
	return f.State != state.Closed && !overloaded && !f.Forced && f.Trip != nil && f.Trip.Cause != state.Forced
}

// Assess returns a breaker's condition. It names instances only if the members were read.
func Assess(b *store.Breaker) protocol.Condition {
	f := gather(b)
	c := f.judge()
	c.Answers, c.Recent, c.StuckAfter = f.answer(&c), f.recent(), f.stuckAfter()
	c.Explanation = sentences(c.Answers.Calls, c.Answers.Why, c.Answers.Trend, c.Answers.Next)
	if c.Health.Losing() {
		stretch := f.series.Stretch(f.window)
		if len(stretch) == 0 {
			stretch = f.fresh
		}
		c.LosingSince = b.Time(stretch[len(stretch)-1].Start)
	}
	return c
}

// Judge is [Assess] without the words, for when there are many breakers to go through.
func Judge(b *store.Breaker) protocol.Condition { return gather(b).judge() }

func (f *facts) judge() protocol.Condition {
	c := protocol.Condition{Shadow: f.shadow, Hanging: f.Votes.Stuck, LostPercent: math.Round(10*f.sum.lostPercent()) / 10}
	if f.State == state.Closed {
		c.CutOff = f.Votes.Marks[state.MarkLocallyOpen]
	}
	c.Health = f.series.health(f.window, f.State != state.Closed || c.CutOff > 0)
	if c.Health == protocol.Down && f.shadow {
		c.Health = protocol.Degraded
	}
	switch {
	case f.Uncounted:
		c.Trouble = protocol.Uncounted
	case c.Health.Losing() && len(f.fresh) > 0:
		c.Trouble = f.trouble()
		return c
	case c.Health == protocol.OK && f.isServing():
		return c
	case f.Forced && f.State == state.Open:
		c.Trouble = protocol.ForcedOpen
	default:
		c.Trouble = protocol.FewCalls
	}
	if c.Health.Losing() || f.series.total().succeeded > 0 {
		c.LastKnown = c.Health
	}
	c.Health = protocol.Unknown
	return c
}

// isServing reports whether there is fresh evidence that calls go through. Calls from before a circuit opened are none.
func (f *facts) isServing() bool {
	t := f.sum
	if f.State == state.Open {
		t = f.fresh.Since(f.Since + latestLength).total()
	}
	return t.succeeded > 0 || t.atQuota > 0 && t.lost() == 0
}

func (f *facts) recent() protocol.Recent {
	labels := f.fresh.labels()
	r := protocol.Recent{Length: f.covered(), Succeeded: f.sum.succeeded, Failed: f.sum.failed, WouldRefuse: labels.Shadowed.Refused, Kinds: labels.Kinds, Refusals: labels.Refusals}
	for i := range f.fresh {
		r.Refused += f.fresh[i].Refused - f.fresh[i].Shadowed.Refused
	}
	return r
}

// covered is the span, or as much of it as the series still holds.
func (f *facts) covered() int64 {
	if len(f.fresh) == 0 {
		return f.span
	}
	return min(f.span, max(store.SeriesMemory, (f.Now-f.fresh[len(f.fresh)-1].Start+999)/1000*1000))
}

func (f *facts) stuckAfter() int64 {
	return state.ForClients(f.Declared, f.File.Under(f.Live), f.Learned).StuckAfter
}

func (f *facts) adaptive() bool { return f.policy[state.Adaptive] != 0 }

// now totals the latest calls.
func (f *facts) now() tally { return f.fresh.latest(latestLength, latestCalls, f.window) }

// trouble says why calls are being lost.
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
	case f.isHanging():
		return protocol.Hanging
	case f.Now < f.Since+f.Ramp:
		return protocol.Ramping
	case f.sum.refused > f.sum.failed && f.now().refused >= f.now().failed:
		return protocol.Refusing
	case f.Forced:
		return protocol.ForcedClosed
	}
	switch rule := f.rule(); {
	case rule != "" && !f.adaptive() && rule != state.MarkLastFailed && f.Sum().Finished() < f.policy[state.MinCalls]:
		return protocol.AwaitsMinCalls
	case rule != "" && f.lacksQuorum(f.Votes.Marks[rule]):
		return protocol.AwaitsQuorum
	}
	return protocol.Failing
}

func (f *facts) isHanging() bool {
	return f.Votes.Stuck >= fewestStuck && f.Votes.Stuck >= f.now().failed
}

// rule is the mark of the first trip rule that the window's failures meet, or would if there were min_calls of them.
// It only chooses the words for a circuit that is still closed. scripts/lua/lib/verdict.lua decides when it opens.
func (f *facts) rule() state.Mark {
	sum, p := f.Sum(), &f.policy
	sum.Started -= f.Votes.JustStarted
	switch {
	case sum.Failures == 0:
	case p[state.FailurePercent] > 0 && sum.Percent(sum.Failures) >= float64(p[state.FailurePercent]):
		return state.MarkFailing
	case f.adaptive():
	case p[state.FailureCount] > 0 && sum.Failures >= p[state.FailureCount],
		p[state.ConsecutiveFailures] > 0 && f.Run >= p[state.ConsecutiveFailures] && f.Now-f.RunSince >= p[state.ConsecutiveFor]:
		return state.MarkLastFailed
	}
	return ""
}

func (f *facts) lacksQuorum(failing int64) bool {
	return f.policy[state.QuorumPercent] > 0 && (f.belowQuorum(failing) || failing == 1 && f.Votes.Instances() > 1)
}

func (f *facts) belowQuorum(failing int64) bool {
	return 100*failing <= f.policy[state.QuorumPercent]*f.Votes.Marks[state.MarkVoter]
}

// Traffic returns the calls a second that were made or refused, and that succeeded, over the last few seconds.
func Traffic(b *store.Breaker) (demand, served float64) {
	recent := Series(b.Series()).Since(b.Now - latestLength)
	t := recent.total()
	if len(recent) > 0 {
		t.length += b.Now - recent[0].End
	}
	return t.perSecond(t.succeeded + t.failed + t.refused + t.atQuota), t.perSecond(t.succeeded)
}

// AdmittedPercent is the share of calls that the fleet's circuit admits, leaving window mode's probes aside.
func AdmittedPercent(b *store.Breaker) float64 {
	share := state.RampShare(b.Ramp, b.Since+b.Ramp-b.Now)
	if b.State != state.Closed && b.EndsAt <= b.Now && b.Controller.Rate > 0 {
		demand, _ := Traffic(b)
		share = min(1, b.Controller.Rate/demand)
	} else if b.State != state.Closed {
		share = 0
	}
	return math.Round(share*1e6) / 1e4
}
