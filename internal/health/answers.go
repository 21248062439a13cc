package health

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// trendPoints is how far the share of calls lost must move, in points of percentage, to be a trend.
const trendPoints = 15

// Summarize says what state a breaker is in, since when, why, and what happens next.
func Summarize(b *store.Breaker) string {
	f := gather(b)
	c := f.judge()
	a := f.answer(&c)
	switch {
	case b.Forced && (b.State == state.Open || !c.Health.Losing()):
		return sentences(f.overrideWords(), a.Next)
	case b.State != state.Closed:
		name := map[state.State]string{state.Open: "Open", state.HalfOpen: "Half-open"}[b.State]
		return sentences(fmt.Sprintf("%s for %s: %s.", name, roughly(b.Now-b.DownSince), f.tripWords()), a.Next, f.shadowWords())
	case c.Health.Losing():
		return sentences("Closed, but "+string(c.Health)+".", a.Calls, a.Why, a.Next)
	}
	return sentences("Closed.", a.Calls, a.Why)
}

func (f *facts) answer(c *protocol.Condition) protocol.Answers {
	a := protocol.Answers{Calls: f.callsWords(c), Why: sentences(f.why(c), f.quotaWords(), f.shadowWords()), Next: f.next(c)}
	if c.Health.Losing() {
		a.Trend = f.trendWords()
	}
	return a
}

// callsWords says how many calls are being lost.
func (f *facts) callsWords(c *protocol.Condition) string {
	var stuck, before string
	if c.Hanging > 0 {
		stuck = fmt.Sprintf("%s %s stuck.", protocol.Plural(c.Hanging, "call"), oneOrMany(c.Hanging, "is", "are"))
	}
	if c.LastKnown != "" {
		before = fmt.Sprintf("It was %s at the last count, %s ago.", c.LastKnown, roughly(f.Now-f.series[0].End))
	}
	t, span := f.sum, "in the last "+state.FormatDuration(f.covered())
	finished := t.succeeded + t.failed + t.refused
	switch {
	case f.Uncounted:
		return sentences("No call can be counted, since the store takes no writes.", before)
	case finished == 0:
		return sentences(stuck, "No call has finished "+span+".", before)
	case t.refused == 0:
		return sentences(stuck, fmt.Sprintf("%d of %s failed %s.", t.failed, protocol.Plural(finished, "call"), span))
	}
	return sentences(stuck, fmt.Sprintf("%d of %s %s lost %s: %d failed, %d refused.",
		t.failed+t.refused, protocol.Plural(finished, "call"), oneOrMany(finished, "was", "were"), span, t.failed, t.refused))
}

// trendWords sets the latest calls against those just before.
func (f *facts) trendWords() string {
	now := f.now()
	if idle := f.Now - f.fresh[0].End; idle > latestLength {
		return fmt.Sprintf("No call has finished for %s.", roughly(idle))
	}
	word, earlier := "Steady", f.fresh[len(f.fresh.Since(f.fresh[0].End-now.length)):].latest(calmLength, latestCalls, f.window)
	switch change := now.lostPercent() - earlier.lostPercent(); {
	case now.succeeded+now.failed+now.refused == 0:
		return "No call is finishing."
	case earlier.calls() == 0:
		word = "So far"
	case change <= -trendPoints, now.lostPercent() <= calmPercent:
		word = "Getting better"
	case change >= trendPoints:
		word = "Getting worse"
	}
	return fmt.Sprintf("%s: %s of %s calls a second succeed.", word,
		protocol.FormatRate(now.perSecond(now.succeeded)), protocol.FormatRate(now.perSecond(now.succeeded+now.failed+now.refused)))
}

// why gives today's cause. It has no countdown, since an incident keeps it.
func (f *facts) why(c *protocol.Condition) string {
	switch {
	case f.Forced && f.State == state.Open:
		return f.overrideWords()
	case f.State == state.HalfOpen && f.adaptive() && c.Health.Losing():
		return sentences("Some calls "+f.tense("are", "would be")+" refused, to spare the dependency.", f.evidenceWords())
	case f.State == state.Open, f.State == state.HalfOpen && c.Health.Losing():
		return sentences("Every call but the probes "+f.tense("is", "would be")+" refused.", f.evidenceWords())
	case f.State != state.Closed:
		return f.openedWords()
	}
	var text string
	switch c.Trouble {
	case protocol.CutOff:
		verb := f.tense(oneOrMany(c.CutOff, "has", "have"), "would have")
		text = sentences(fmt.Sprintf("%d of %s %s stopped calling%s.", c.CutOff, protocol.Plural(f.Votes.Instances(), "instance"), verb, names(f.MemberList().LocallyOpen)),
			"Calls from there were failing or stuck"+protocol.Aside(f.series.Stretch(f.window).labels().Kinds)+".")
	case protocol.Hanging:
		text = f.stuckWords()
	case protocol.Ramping:
		text = "Recovering since the circuit closed: calls are let back in gradually."
	case protocol.Refusing:
		text = f.refusalWords()
	case "", protocol.FewCalls, protocol.Uncounted:
		text = f.failingWords()
	default:
		text = sentences(f.failureWords(), f.failingWords())
	}
	if f.Forced {
		return sentences(text, f.overrideWords())
	}
	return text
}

// limitWords are the signs, other than failures, that cut adaptive mode's limit.
var limitWords = map[state.Cause]string{
	state.ByBacklog:    "Calls queue when more are let through.",
	state.ByThrottling: "The dependency throttled its callers.",
}

// evidenceWords say what keeps a circuit from closing: what the calls show now, or failing that what opened it.
func (f *facts) evidenceWords() string {
	var stuck, limit string
	if f.isHanging() {
		stuck = f.stuckWords()
	}
	if f.Controller.Rate > 0 {
		limit = limitWords[f.Controller.Why]
	}
	return cmp.Or(sentences(limit, stuck, f.failureWords()), f.openedWords())
}

func (f *facts) openedWords() string {
	return fmt.Sprintf("The circuit opened at %s: %s.", protocol.Dated(f.Time(f.DownSince)), f.tripWords())
}

func (f *facts) tripWords() string {
	if f.Trip == nil || f.Trip.Cause == state.Forced {
		return "an override forced it open, and has ended"
	}
	return protocol.ExplainEvent(*f.Trip)
}

func (f *facts) stuckWords() string {
	return "Calls are not finishing within " + roughly(f.stuckAfter()) + "."
}

// failureWords leave out the healthy calls from before the trouble, and the odd failure that any dependency has.
func (f *facts) failureWords() string {
	stretch := f.fresh.Stretch(f.window)
	t := stretch.total()
	made := t.succeeded + t.failed
	if 100*t.failed <= calmPercent*made {
		return ""
	}
	return fmt.Sprintf("Of the last %s made, %d failed%s.", protocol.Plural(made, "call"), t.failed, protocol.Aside(stretch.labels().Kinds))
}

func (f *facts) failingWords() string {
	failing := f.Votes.Marks[cmp.Or(f.rule(), state.MarkFailing)]
	if failing == 0 {
		return ""
	}
	return fmt.Sprintf("Failing on %d of %s%s.", failing, protocol.Plural(f.Votes.Instances(), "instance"), names(f.MemberList().Failing))
}

// reasonWords finish "Instances refused calls".
var reasonWords = map[state.Reason]string{
	state.RefusedOpen:     " while the circuit was open",
	state.RefusedForced:   " while the circuit was forced open",
	state.RefusedProbing:  " while the circuit was half-open",
	state.RefusedRamp:     " during the ramp, which has ended",
	state.RefusedLocally:  " while their own circuits were open",
	state.RefusedBulkhead: " at their max_concurrent",
}

// refusalWords give the clients' own commonest reason for their latest refusals.
func (f *facts) refusalWords() string {
	from := f.fresh
	for len(from) > 1 && from[0].TurnedAway() == 0 {
		from = from[1:]
	}
	refusals, commonest := from[:1].labels().Refusals, state.Reason("")
	for _, reason := range state.Reasons {
		if reason != state.RefusedQuota && refusals[reason] > refusals[commonest] {
			commonest = reason
		}
	}
	return "Instances refused calls" + reasonWords[commonest] + "."
}

func (f *facts) quotaWords() string {
	if f.sum.atQuota == 0 {
		return ""
	}
	return fmt.Sprintf("The fleet is at its rate_limit of %s, which %s %s.",
		state.Rate(f.policy[state.RateLimit]), f.tense("refused", "would have refused"), protocol.Plural(f.sum.atQuota, "call"))
}

func (f *facts) shadowWords() string {
	var text string
	if f.shadow {
		text = "Shadow mode: no call is really refused."
	}
	var s state.Shadowed
	for i := range f.fresh {
		s.Add(f.fresh[i].Shadowed)
	}
	if s.Refused > 0 {
		return sentences(text, fmt.Sprintf("Shadow mode let through %s that would be refused, and %d failed.", protocol.Plural(s.Refused, "call"), s.Failures))
	}
	return text
}

func (f *facts) overrideWords() string {
	var standing string
	if f.Note.Standing != "" {
		standing = fmt.Sprintf(" (standing, on %s)", f.Note.Match)
	}
	if f.Note.Token != "" && f.Note.Token != f.Note.Actor {
		standing = " (token " + f.Note.Token + ")" + standing
	}
	return fmt.Sprintf("Forced %s by %s%s: %s.", f.State, f.Note.Actor, standing, strings.TrimRight(f.Note.Reason, ". "))
}

// next says what will happen by itself.
func (f *facts) next(c *protocol.Condition) string {
	wait := f.EndsAt - f.Now
	switch {
	case f.Forced && f.EndsAt > 0:
		return "It ends in " + roughly(wait) + "."
	case f.Forced && f.Note.Standing != "":
		return "It stays so until the standing override is ended."
	case f.Forced:
		return "It stays so until released."
	case f.State == state.Closed:
		return f.nextWhileClosed(c)
	case wait > 0 && f.adaptive():
		return "The dependency asked for a wait, so the next call is in " + roughly(wait) + "."
	case f.Controller.Rate > 0:
		limit := protocol.CallsPerSecond(f.Controller.Rate)
		return fmt.Sprintf("The fleet %s held to %s, and more as they succeed.", f.tense("is", "would be"), limit)
	case wait > 0:
		return "Next probe in " + roughly(wait) + "."
	}
	var probing int64
	for _, lease := range f.Leases {
		if lease.Expires > f.Now {
			probing++
		}
	}
	if probing > 0 {
		return protocol.Plural(probing, "probe") + " in flight."
	}
	return "The next call will probe."
}

func (f *facts) nextWhileClosed(c *protocol.Condition) string {
	p := &f.policy
	switch {
	case f.Now < f.Since+f.Ramp:
		return f.rampWords()
	case c.Trouble == protocol.CutOff && f.adaptive():
		return "Each tries again about every " + roughly(state.FixedCircuit.Cooldown) + ", and the rest keep calling."
	case c.Trouble == protocol.CutOff:
		return fmt.Sprintf("Each tries again within about %s, and the rest keep calling.", roughly(max(p[state.Cooldown], p[state.MaxCooldown])))
	case !c.Health.Losing(), c.Trouble == protocol.Refusing:
	case f.now().lostPercent() <= calmPercent:
		return "It will be ok if the next calls are as good."
	case c.Trouble == protocol.AwaitsMinCalls:
		return fmt.Sprintf("It opens only once %d calls have finished in one window (min_calls).", p[state.MinCalls])
	case c.Trouble == protocol.AwaitsQuorum && f.belowQuorum(f.Votes.Marks[f.rule()]):
		return fmt.Sprintf("It opens only when more than %d%% of instances are failing.", p[state.QuorumPercent])
	case c.Trouble == protocol.AwaitsQuorum:
		return "One instance cannot open it while others are connected."
	case p[state.FailurePercent] == 0:
	case c.Trouble == protocol.Hanging:
		return "It opens if no call succeeds, on most instances."
	default:
		return fmt.Sprintf("It opens at %d%% failures.", p[state.FailurePercent])
	}
	return ""
}

func (f *facts) rampWords() string {
	text := fmt.Sprintf("%.0f%% of calls %s admitted, and all in %s.", math.Floor(AdmittedPercent(f.Breaker)), f.tense("are", "would be"), roughly(f.Since+f.Ramp-f.Now))
	if f.Ramp < f.policy[state.Ramp] {
		text += fmt.Sprintf(" The ramp takes %s and not the policy's %s, since it never outlasts the outage.", roughly(f.Ramp), state.Ramp.Format(f.policy[state.Ramp]))
	}
	return text
}

func (f *facts) tense(enforced, shadow string) string {
	if f.shadow {
		return shadow
	}
	return enforced
}
