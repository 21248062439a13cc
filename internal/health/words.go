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

// namedInstances is how many instances a sentence names.
const namedInstances = 5

// Summarize says what state a breaker is in, since when, why, and what happens next.
func Summarize(b *store.Breaker) string {
	f := gather(b)
	switch trouble := f.trouble(); {
	case b.State != state.Closed:
		return f.stateWords() + f.shadowWords()
	case b.Forced, trouble == "", trouble == protocol.Ramping:
		return f.explain(trouble)
	default:
		return "Closed, but degraded. " + f.explain(trouble)
	}
}

func (f *facts) explain(trouble protocol.Trouble) string {
	var text string
	switch trouble {
	case "":
		if text = f.stateWords(); !f.Forced {
			text += f.failingWords(f.Votes.Marks[state.MarkFailing])
		}
	case protocol.ForcedOpen:
		text = "Every call is refused. " + f.stateWords()
	case protocol.Tripped:
		text = "Every call but the probes " + f.tense("is", "would be") + " refused. " + f.stateWords()
	case protocol.Throttled:
		text = "Some calls " + f.tense("are", "would be") + " refused. " + f.stateWords()
	case protocol.Ramping:
		text = f.rampWords()
	default:
		if text = f.closedTroubleWords(trouble); f.Forced {
			text += " " + f.stateWords()
		} else {
			text += " " + f.outlook(trouble)
		}
	}
	return text + f.shadowWords()
}

func (f *facts) tense(enforced, shadow string) string {
	if f.shadow {
		return shadow
	}
	return enforced
}

func roughly(ms int64) string { return protocol.Roughly(state.Duration(ms)) }

func (f *facts) shadowWords() string {
	var text string
	if f.shadow {
		text = " Shadow mode: no call is really refused."
	}
	if s := f.window.Shadowed; s.Refused > 0 {
		text += fmt.Sprintf(" Shadow mode let through %s that would be refused, and %d failed.", protocol.Plural(s.Refused, "call"), s.Failures)
	}
	return text
}

// closedTroubleWords says what is wrong, and for whom.
func (f *facts) closedTroubleWords(trouble protocol.Trouble) string {
	switch trouble {
	case protocol.CutOff:
		stopped := f.Votes.Marks[state.MarkLocallyOpen]
		verb := f.tense("have", "would have")
		if stopped == 1 && !f.shadow {
			verb = "has"
		}
		return fmt.Sprintf("%d of %s %s stopped calling%s. %s.", stopped, protocol.Plural(f.Votes.Instances(), "instance"), verb, names(f.MemberList().LocallyOpen), f.failureWords())
	case protocol.Hanging:
		return fmt.Sprintf("Calls are not finishing: %d have run for over %s.", f.stuck, roughly(state.ForClients(f.Declared, f.File.Under(f.Live), f.Learned).StuckAfter))
	case protocol.Refusing:
		return fmt.Sprintf("Instances refused %d of %s %s.", f.window.TurnedAway(), protocol.Plural(f.offered(), "call"), f.span())
	}
	text, mark := f.failureWords()+".", state.MarkFailing
	if f.rule != "" {
		mark = f.rule
	}
	if mark == state.MarkSlow {
		text = fmt.Sprintf("%d of %s ran slow %s.", f.window.Slow, protocol.Plural(f.window.Volume(), "call"), f.span())
	}
	return text + f.failingWords(f.Votes.Marks[mark])
}

// outlook says what a closed circuit is waiting for.
func (f *facts) outlook(trouble protocol.Trouble) string {
	quorum := f.policy[state.QuorumPercent]
	switch {
	case trouble == protocol.CutOff:
		return "Each tries again by itself, and the rest keep calling."
	case trouble == protocol.Hanging:
		return "It opens if no call succeeds for that long."
	case trouble == protocol.Refusing:
		return "They do so at max_concurrent, or while their own circuits recover."
	case trouble == protocol.AwaitsMinCalls:
		return fmt.Sprintf("It opens only once %d calls have finished in one window (min_calls).", f.policy[state.MinCalls])
	case trouble == protocol.AwaitsQuorum && f.belowQuorum(f.Votes.Marks[f.rule]):
		return fmt.Sprintf("It opens only when more than %d%% of instances are failing.", quorum)
	case trouble == protocol.AwaitsQuorum:
		return "One instance cannot open it while others are connected."
	case f.rule != "":
		return "It opens if the next calls are no better."
	}
	return fmt.Sprintf("It opens at %d%% failures.", f.policy[state.FailurePercent])
}

func (f *facts) span() string {
	return "in the last " + state.WindowLength.Format(f.policy[state.WindowLength])
}

func (f *facts) failureWords() string {
	return fmt.Sprintf("%d of %s failed %s%s", f.window.Failures, protocol.Plural(f.window.Volume(), "call"), f.span(), protocol.Aside(f.window.Kinds))
}

func (f *facts) failingWords(failing int64) string {
	if failing == 0 {
		return ""
	}
	return fmt.Sprintf(" Failing on %d of %s%s.", failing, protocol.Plural(f.Votes.Instances(), "instance"), names(f.MemberList().Failing))
}

// names writes instances to follow a count of them.
func names(instances []string) string {
	if len(instances) == 0 {
		return ""
	}
	var shown []string
	for _, instance := range instances[:min(len(instances), namedInstances)] {
		shown = append(shown, InstanceName(instance))
	}
	return ": " + enumerate(shown, len(instances))
}

// InstanceName returns a member's name as a person should read it.
func InstanceName(instance string) string {
	if instance == state.Departed {
		return "(instances that have left)"
	}
	return cmp.Or(instance, "(unnamed)")
}

// enumerate writes "a, b and c", or "a, b and 5 more".
func enumerate(shown []string, total int) string {
	last := fmt.Sprint(total-len(shown), " more")
	if total == len(shown) {
		shown, last = shown[:total-1], shown[total-1]
	}
	if len(shown) == 0 {
		return last
	}
	return strings.Join(shown, ", ") + " and " + last
}

// AdmittedPercent is the share of calls that the fleet's circuit admits, leaving window mode's probes aside.
func AdmittedPercent(b *store.Breaker) float64 {
	share := state.RampShare(b.Ramp, b.Since+b.Ramp-b.Now)
	if demand, _ := Traffic(b); b.State != state.Closed && b.EndsAt <= b.Now && b.Controller.Rate > 0 {
		share = min(1, b.Controller.Rate/demand)
	} else if b.State != state.Closed {
		share = 0
	}
	return math.Round(share*1e6) / 1e4
}

func (f *facts) rampWords() string {
	text := fmt.Sprintf("Recovering since %s ago: %d%% of calls %s admitted, and rising to all in %s.",
		roughly(f.Now-f.Since), int(AdmittedPercent(f.Breaker)), f.tense("are", "would be"), roughly(f.Since+f.Ramp-f.Now))
	if f.Ramp < f.policy[state.Ramp] {
		text += fmt.Sprintf(" The ramp takes %s and not the policy's %s, since it never outlasts the outage.", roughly(f.Ramp), state.Ramp.Format(f.policy[state.Ramp]))
	}
	return text
}

func (f *facts) stateWords() string {
	down := roughly(f.Now - f.DownSince)
	switch {
	case f.Forced:
		return f.overrideWords()
	case f.State == state.Closed && f.offered() == 0:
		return "Closed, with no calls " + f.span() + "."
	case f.State == state.Closed:
		return "Closed: " + f.failureWords() + "." + f.quotaWords()
	case f.adaptive():
		return f.throttledWords(down)
	case f.State == state.Open:
		return fmt.Sprintf("Open for %s%s. Next probe in %s.", down, f.why(), roughly(f.EndsAt-f.Now))
	}
	var probing int64
	for _, lease := range f.Leases {
		if lease.Expires > f.Now {
			probing++
		}
	}
	next := "The next call will probe"
	if probing > 0 {
		next = protocol.Plural(probing, "probe") + " in flight"
	}
	return fmt.Sprintf("Half-open after %s down%s. %s.", down, f.why(), next)
}

// limitWords are the signs that cut the controller's rate.
var limitWords = map[state.Cause]string{
	state.ByBacklog:    "above that, calls queue",
	state.ByThrottling: "above that, the dependency throttles them",
}

func (f *facts) throttledWords(down string) string {
	limit := protocol.FormatRate(f.Controller.Rate)
	demand, served := Traffic(f.Breaker)
	switch pause := f.EndsAt - f.Now; {
	case pause > 0:
		return fmt.Sprintf("Limited for %s%s. The dependency asked for a wait, so the next call is in %s.", down, f.why(), roughly(pause))
	case f.State == state.Open:
		return fmt.Sprintf("Open for %s%s. The fleet is held to %s calls a second as probes, and more as soon as they succeed.", down, f.why(), limit)
	}
	return fmt.Sprintf("Half-open: the fleet is held to %s calls a second, of %s wanted, and %s succeed; %s. It began %s ago%s.", limit,
		protocol.FormatRate(demand), protocol.FormatRate(served), cmp.Or(limitWords[f.Controller.Why], "it rises while they do"), down, f.why())
}

// quotaWords say how a rate_limit is bearing on the calls.
func (f *facts) quotaWords() string {
	refused := f.window.Refusals[state.RefusedQuota]
	if refused == 0 {
		return ""
	}
	return fmt.Sprintf(" The fleet is at its rate_limit of %s, which %s %s.", state.Rate(f.policy[state.RateLimit]), f.tense("refused", "would have refused"), protocol.Plural(refused, "call"))
}

func (f *facts) why() string {
	if f.Trip == nil || f.Trip.Cause == state.Forced {
		return ", since it was forced open"
	}
	return ": " + protocol.ExplainEvent(*f.Trip)
}

func (f *facts) overrideWords() string {
	end := "It stays so until released."
	if f.EndsAt > 0 {
		end = "It ends in " + roughly(f.EndsAt-f.Now) + "."
	}
	if f.Note.Standing != "" {
		end = fmt.Sprintf("That is the standing override on %s. %s", f.Note.Match, strings.Replace(end, "released", "it is ended", 1))
	}
	return fmt.Sprintf("Forced %s by %s %s ago: %s. %s", f.State, f.Note.Actor, roughly(f.Now-f.Since), strings.TrimRight(f.Note.Reason, ". "), end)
}
