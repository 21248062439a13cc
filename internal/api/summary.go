package api

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// summarize says what state a breaker is in, since when, why, and what happens next.
func summarize(b *protocol.Breaker, policy *state.Policy) string {
	if b.Override != nil {
		return summarizeOverride(b)
	}
	var text string
	switch {
	case b.State == state.Closed:
		text = summarizeClosed(b, policy)
	case b.Adaptive != nil:
		text = summarizeThrottled(b)
	case b.State == state.Open:
		text = fmt.Sprintf("Open for %s%s. Next probe in %s.", protocol.Roughly(b.Now.Sub(*b.DownSince)), why(b), protocol.Roughly(state.Duration(b.NextProbe)))
	default:
		next := "The next call will probe"
		if n := len(b.Probes.InFlight); n > 0 {
			next = plural(int64(n), "probe") + " in flight"
		}
		text = fmt.Sprintf("Half-open after %s down%s. %s.", protocol.Roughly(b.Now.Sub(*b.DownSince)), why(b), next)
	}
	if policy[state.Shadow] != 0 {
		text += " Shadow mode: no call is really refused."
	}
	return text
}

// summarizeThrottled is for an adaptive breaker that is not closed.
func summarizeThrottled(b *protocol.Breaker) string {
	down, share := protocol.Roughly(b.Now.Sub(*b.DownSince)), protocol.FormatPercent(b.Adaptive.SharePercent)
	switch {
	case b.NextProbe > 0:
		return fmt.Sprintf("Open for %s%s. The dependency asked for a wait, so the next probe is in %s.", down, why(b), protocol.Roughly(state.Duration(b.NextProbe)))
	case b.State == state.Open:
		return fmt.Sprintf("Open for %s%s. It admits %s of calls as probes, and more as soon as they succeed.", down, why(b), share)
	}
	return fmt.Sprintf("Half-open, %s after it was last closed%s. It admits %s of calls, and more while they succeed.", down, why(b), share)
}

func why(b *protocol.Breaker) string {
	if b.Trip == nil || b.Trip.Cause == state.Forced {
		return ", since it was forced open"
	}
	return ": " + b.Trip.Summary
}

func summarizeOverride(b *protocol.Breaker) string {
	o, end := b.Override, "It stays so until released."
	if o.ExpiresAt != nil {
		end = fmt.Sprintf("It ends in %s.", protocol.Roughly(o.ExpiresAt.Sub(b.Now)))
	}
	return fmt.Sprintf("Forced %s by %s %s ago: %s. %s", o.State, o.Actor, protocol.Roughly(b.Now.Sub(b.Since)), strings.TrimRight(o.Reason, ". "), end)
}

func summarizeClosed(b *protocol.Breaker, policy *state.Policy) string {
	window := state.WindowLength.Format(policy[state.WindowLength])
	text := fmt.Sprintf("Closed: %d of %s failed in the last %s.", b.Window.Failures, plural(b.Window.Volume(), "call"), window)
	if b.AdmitPercent < 100 {
		text = fmt.Sprintf("Recovering since %s ago: %d%% of calls are admitted, and rising.", protocol.Roughly(b.Now.Sub(b.Since)), b.AdmitPercent)
	} else if b.Window.Volume() == 0 {
		text = "Closed, with no calls in the last " + window + "."
	}
	if m := b.Members; m != nil && m.FailingCount > 0 {
		text += fmt.Sprintf(" Failing on %d of %s.", m.FailingCount, plural(m.Count, "instance"))
		if quorum := policy[state.QuorumPercent]; 100*m.FailingCount <= quorum*m.Count {
			text += fmt.Sprintf(" It opens only when more than %d%% of instances are failing.", quorum)
		} else if m.FailingCount == 1 && m.Count > 1 {
			text += " One instance cannot open it while others are connected."
		}
	}
	return text
}

func explainEvent(e state.Event) string {
	where := fmt.Sprintf(", on %d of %s", e.FailingMembers, plural(e.Members, "instance"))
	by := " by " + e.Actor
	if e.Reason != "" {
		by += ": " + e.Reason
	}
	switch e.Cause {
	case state.ByFailurePercent, state.ByFailureCount:
		return fmt.Sprintf("%d of %s failed (%d%%)%s", e.Failures, plural(e.Calls, "call"), 100*e.Failures/max(1, e.Calls), where)
	case state.BySlowCalls:
		return fmt.Sprintf("%d of %s ran slow%s", e.Slow, plural(e.Calls, "call"), where)
	case state.ByConsecutive:
		return plural(e.Failures, "call") + " failed in a row" + where
	case state.CooldownEnded:
		return "the cooldown ended"
	case state.ProbeFailed:
		if e.Cooldown == 0 { // adaptive mode has none
			return fmt.Sprintf("%d of %s failed", e.Failures, plural(e.Calls, "admitted call"))
		}
		return "a probe failed; next in " + protocol.Roughly(state.Duration(e.Cooldown))
	case state.ProbeSucceeded:
		return "a probe succeeded"
	case state.Forced:
		return fmt.Sprintf("forced %s %s%s", e.To, e.Detail, by)
	case state.OverrideExpired:
		return "the override expired"
	case state.PolicyEdited:
		return "policy " + e.Detail + by
	case state.PolicyDeclared:
		return fmt.Sprintf("policy from the code of %s: %s", cmp.Or(e.Actor, "a caller"), cmp.Or(e.Detail, "none"))
	case state.PolicyFileChanged:
		return "policy from the config file: " + cmp.Or(e.Detail, "none")
	case state.ByCutOff:
		return fmt.Sprintf("%d of %s had stopped their own calls", e.FailingMembers, plural(e.Members, "instance"))
	default:
		return string(e.Cause) + by
	}
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
