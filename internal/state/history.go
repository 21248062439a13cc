package state

import "slices"

const (
	// HistoryLength bounds a breaker's history.
	HistoryLength = 100
	// OlderActions is how many of its places go to operators' actions that newer events would have pushed out.
	OlderActions = 20
)

// ByOperator reports whether the cause is an operator's action, or the end that one set.
func (c Cause) ByOperator() bool {
	return slices.Contains([]Cause{Forced, Released, OverrideExpired, WasReset, PolicyEdited, Deleted}, c)
}

// TrimHistory cuts events, newest first, to HistoryLength. Of the oldest, operators' actions are the last to go.
func TrimHistory(events []Event) []Event {
	for i := len(events) - 1; i >= HistoryLength-OlderActions && len(events) > HistoryLength; i-- {
		if !events[i].Cause.ByOperator() {
			events = slices.Delete(events, i, i+1)
		}
	}
	return events[:min(len(events), HistoryLength)]
}

// IsTrip reports whether failures took the circuit out of closed.
func (e *Event) IsTrip() bool { return e.From == Closed && e.To != Closed && e.Cause != Forced }
