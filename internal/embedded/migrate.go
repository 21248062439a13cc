package embedded

import (
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// migrate brings a history file's content from format 1, in memory. The file is replaced whole when it is next saved.
func (c *historyContent) migrate(breakerPrefix string) {
	if c.Format != 1 {
		return
	}
	c.Format = store.Format
	for key, hash := range c.Hashes {
		if strings.HasPrefix(key, breakerPrefix) && hash["state"] != "" {
			migrateBreaker(hash)
		}
	}
}

// migrateBreaker works out from the history what format 1 did not save of a circuit.
func migrateBreaker(hash map[string]string) {
	hash["written_at"] = hash["at"]
	delete(hash, "at")
	if hash["state"] != string(state.Closed) {
		hash["down_since"] = hash["since"]
	}
	if hash["state"] != string(state.Closed) || hash["forced"] != "" || hash["live"] != "" {
		hash["notice"] = hash["written_at"]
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
