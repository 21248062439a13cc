package embedded

import (
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// migrateBreaker completes a breaker from a history file that was written before whole circuits were saved.
func migrateBreaker(hash map[string]string) {
	if hash["state"] == "" || hash["version"] != "" {
		return
	}
	if hash["state"] != string(state.Closed) {
		hash["down_since"] = hash["since"]
	}
	if hash["state"] != string(state.Closed) || hash["forced"] != "" || hash["live"] != "" {
		hash["notice"] = hash["at"]
	}
	// An entry is its serial number, time, old state, new state, cause, six numbers and note.
	const entryParts, atPart, fromPart, toPart, causePart, notePart = 12, 1, 2, 3, 4, 11
	events := number(hash["events"])
	for serial := max(0, events-state.HistoryLength); serial < events; serial++ {
		entry := strings.SplitN(hash["h:"+strconv.FormatInt(serial%state.HistoryLength, 10)], "|", entryParts)
		if len(entry) < entryParts {
			continue
		}
		if hash["forced"] != "" && entry[causePart] == string(state.Forced) {
			hash["note"] = entry[notePart]
		}
		if hash["down_since"] != "" && entry[fromPart] == string(state.Closed) && entry[toPart] != entry[fromPart] {
			hash["down_since"], hash["trip"] = entry[atPart], strings.Join(entry[atPart:], "|")
		}
	}
}
