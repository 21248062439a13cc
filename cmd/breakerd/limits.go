package main

import (
	"fmt"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// limitCauses are the signs that cut adaptive mode's limit.
var limitCauses = map[state.Cause]string{
	state.ByFailurePercent: "calls were failing",
	state.ByThrottling:     "the dependency throttled its callers",
	state.ByBacklog:        "calls were queueing",
	state.ByStuckCalls:     "calls got no answer",
	state.ByLocalCircuits:  "most instances were locally open",
	state.Forced:           "it is climbing back from an override",
}

// isLimited reports whether adaptive mode is holding the fleet to a rate.
func isLimited(b *protocol.Breaker) bool {
	return b.Adaptive != nil && b.Adaptive.Limit > 0 && b.Override == nil
}

func rateLimit(b *protocol.Breaker) state.Rate {
	return state.Rate(state.Resolve(b.Policy)[state.RateLimit])
}

func limitWords(b *protocol.Breaker) string {
	if !isLimited(b) {
		return "none set by adaptive mode"
	}
	words := protocol.CallsPerSecond(b.Adaptive.Limit) + " for the whole fleet"
	if cause, known := limitCauses[b.Adaptive.LimitedBy]; known {
		words += ", because " + cause
	}
	return words
}

func quotaWords(b *protocol.Breaker) string {
	wait := "a call that gets no permit is refused at once"
	if ms := state.Resolve(b.Policy)[state.MaxWait]; ms > 0 {
		wait = "a call waits up to " + state.FormatDuration(ms) + " for a permit"
	}
	return fmt.Sprintf("%s for the whole fleet; %s", rateLimit(b), wait)
}

// refusalWords writes refusals by reason, as "rate_limit 31, bulkhead 2".
func refusalWords(refusals map[state.Reason]int64) string {
	var counts []string
	for _, reason := range state.Reasons {
		if refusals[reason] > 0 {
			counts = append(counts, fmt.Sprintf("%s %d", reason, refusals[reason]))
		}
	}
	return strings.Join(counts, ", ")
}
