package reference

import (
	"cmp"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// History is the twin of scripts/lua/lib/history.lua.
type History struct{ ring, olderActions []state.Event }

// Add records an event.
func (h *History) Add(e state.Event) {
	if e.Cause == state.ProbeFailed && len(h.ring) >= 2 {
		wait, earlier := h.ring[0], h.ring[1]
		if wait.To == state.HalfOpen && (wait.Cause == state.CooldownEnded || wait.Cause == state.ProbeSucceeded) && earlier.Cause == state.ProbeFailed {
			e.Repeats, e.FirstAt = max(1, earlier.Repeats)+1, cmp.Or(earlier.FirstAt, earlier.At)
			h.ring = h.ring[2:]
		}
	}
	if h.ring = slices.Insert(h.ring, 0, e); len(h.ring) <= state.HistoryLength {
		return
	}
	if oldest := h.ring[state.HistoryLength]; oldest.Cause.ByOperator() {
		h.olderActions = slices.Insert(h.olderActions[:min(len(h.olderActions), state.OlderActions-1)], 0, oldest)
	}
	h.ring = h.ring[:state.HistoryLength]
}

// Events returns the history, newest first.
func (h *History) Events() []state.Event {
	return state.TrimHistory(slices.Concat(h.ring, h.olderActions))
}
