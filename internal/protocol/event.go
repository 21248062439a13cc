package protocol

import (
	"cmp"
	"fmt"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// DescribeEvent returns an event as operators see it. at converts the store's times.
func DescribeEvent(e state.Event, at func(ms int64) time.Time) Event {
	out := Event{
		At: at(e.At), From: e.From, To: e.To, Cause: e.Cause, Summary: ExplainEvent(e),
		Evidence: e.Evidence, Cooldown: e.Cooldown, Note: e.Note, Kinds: e.Kinds, Shadow: e.Shadow, Repeats: e.Repeats,
	}
	if e.Repeats > 0 {
		out.FirstAt = new(at(e.FirstAt))
	}
	if e.Shadow {
		out.Summary += " (shadow mode)"
	}
	return out
}

// ExplainEvent says what happened, in a phrase.
func ExplainEvent(e state.Event) string {
	where := fmt.Sprintf(", on %d of %s%s", e.FailingMembers, Plural(e.Members, "instance"), kindsOfTrip(e))
	by := byWhom(e.Note)
	if e.Match != "" {
		by += fmt.Sprintf(" (standing override %s, on %s)", e.Standing, e.Match)
	}
	switch e.Cause {
	case state.ByFailurePercent, state.ByFailureCount:
		return fmt.Sprintf("%d of %s failed (%d%%)%s", e.Failures, Plural(e.Calls, "call"), 100*e.Failures/max(1, e.Calls), where)
	case state.BySlowCalls:
		return fmt.Sprintf("%d of %s ran slow%s", e.Slow, Plural(e.Calls, "call"), where)
	case state.ByConsecutive:
		return Plural(e.Failures, "call") + " failed in a row" + where
	case state.ByThrottling:
		return fmt.Sprintf("the dependency throttled its callers, and %d of %s failed%s", e.Failures, Plural(e.Calls, "call"), where)
	case state.ByBacklog:
		return fmt.Sprintf("calls were queueing: %d were running, far more than the usual latency explains", e.Slow)
	case state.ByStuckCalls:
		return fmt.Sprintf("%s got no answer, and none succeeded meanwhile", Plural(e.Slow, "call"))
	case state.Recovered:
		return "the dependency served every call that was offered"
	case state.CooldownEnded:
		return "the cooldown ended"
	case state.ProbeFailed:
		return explainFailedProbe(e)
	case state.ProbeSucceeded:
		if e.To == state.HalfOpen { // only in adaptive mode
			return "the admitted calls succeeded"
		}
		return "a probe succeeded"
	case state.Forced:
		return fmt.Sprintf("forced %s %s%s", e.To, e.Detail, by)
	case state.OverrideExpired:
		if e.Standing != "" {
			return "the standing override " + e.Standing + " ended"
		}
		return "the override expired"
	case state.PolicyEdited:
		return "policy " + e.Detail + by
	case state.PolicyDeclared:
		return fmt.Sprintf("policy from the code of %s: %s", cmp.Or(e.Actor, "a caller"), cmp.Or(e.Detail, "none"))
	case state.PolicyFileChanged:
		return "policy from the config file: " + cmp.Or(e.Detail, "none")
	case state.ByLocalCircuits:
		text := fmt.Sprintf("%d of %s had stopped their own calls", e.FailingMembers, Plural(e.Members, "instance"))
		if len(e.Kinds) > 0 {
			text += fmt.Sprintf(" after failures (by kind: %s)", e.Kinds)
		}
		return text
	default:
		return string(e.Cause) + by
	}
}

func byWhom(note state.Note) string {
	text := " by " + note.Actor
	if note.Reason != "" {
		text += ": " + note.Reason
	}
	if note.ImportedBy != "" {
		text += " (imported by " + note.ImportedBy + ")"
	}
	return text
}

func explainFailedProbe(e state.Event) string {
	text, next := "a probe failed", "; next in "+Roughly(state.Duration(e.Cooldown))
	if e.Cooldown == 0 { // adaptive mode has none
		text, next = fmt.Sprintf("%d of %s failed", e.Failures, Plural(e.Calls, "admitted call")), ""
	}
	if text += Aside(e.Kinds); e.Repeats > 0 {
		text += fmt.Sprintf(", %d times in %s", e.Repeats, Roughly(state.Duration(e.At-e.FirstAt)))
	}
	return text + next
}

// kindsOfTrip says so when the kinds, which are the whole window's, go back further than the failures that a rule counted.
func kindsOfTrip(e state.Event) string {
	var failures int64
	for _, count := range e.Kinds {
		failures += count
	}
	if failures > e.Failures {
		return " (with earlier failures: " + e.Kinds.String() + ")"
	}
	return Aside(e.Kinds)
}

// Aside writes the commonest kinds to follow a phrase, as " (timeout 31)". It is empty if there are none.
func Aside(kinds state.Kinds) string {
	if len(kinds) == 0 {
		return ""
	}
	return " (" + kinds.String() + ")"
}

// CallsPerSecond writes a rate with its unit.
func CallsPerSecond(rate float64) string {
	if text := FormatRate(rate); text != "1" {
		return text + " calls a second"
	}
	return "1 call a second"
}

// Plural writes a count with its noun.
func Plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
