package store

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// latencyMemory is two of report.lua's periods.
const latencyMemory = 10 * time.Minute

// Breaker is a breaker as it was read at Now.
type Breaker struct {
	state.Fleet
	Name string
	Now  int64
	View state.View
	// Trip is the event that began the outage, while there is one.
	Trip    *state.Event
	Latency state.Latency
	Votes   Votes
	// Version changes whenever the view or the history does.
	Version int64
	// Complete says that Members and History were read.
	Complete bool
	// History is newest first.
	History []state.Event
	// LastAction is the latest event that an operator caused, and LastEdit the latest live edit. Either may be nil.
	LastAction, LastEdit *state.Event
	// Tag changes with LastAction, and with nothing else.
	Tag string
	// Unchanged is set by a release that found no override.
	Unchanged bool
	// Uncounted says that the store takes no writes, so that the counts are not current.
	Uncounted bool

	windowLabels        map[int64]Labels
	series, olderSeries string
	// plain is as in a view.
	plain bool
	// skew is how far the breaker's clock runs ahead of a server's that stepped back.
	skew    int64
	deleted bool
}

// Time converts one of the breaker's timestamps.
func (b *Breaker) Time(ms int64) time.Time { return state.Time(ms - b.skew) }

// Sum totals the rolling window.
func (b *Breaker) Sum() state.Counts { return b.Window.Sum(b.Now, b.Policy()[state.WindowLength]) }

// decodeBreaker reads the fields that scripts/lua/lib/record.lua writes.
func decodeBreaker(name string, clock int64, file state.Layer, pairs []string) *Breaker {
	b := &Breaker{Name: name, Latency: state.Latency{}}
	var members []string
	history := map[int64]state.Event{}
	remember := func(entry string) {
		serial, event, _ := strings.Cut(entry, "|")
		history[atoi(serial)] = decodeEvent(event)
	}
	hash := make(map[string]string, min(len(pairs)/2, 48))
	for pair := range slices.Chunk(pairs, 2) {
		switch kind, _, _ := strings.Cut(pair[0], ":"); kind {
		case "p":
			members = append(members, pair[1])
		case "h":
			remember(pair[1])
		case "older_actions":
			for entry := range strings.SplitSeq(pair[1], "\n") {
				remember(entry)
			}
		case "s":
		default:
			hash[kind] = pair[1]
		}
	}
	number := func(field string) int64 { return atoi(hash[field]) }

	b.skew = max(number("skew"), number("written_at")-clock)
	b.Now = clock + b.skew
	b.Fleet = state.Fleet{
		State: state.State(hash["state"]), Generation: hash["generation"], Since: number("since"), EndsAt: number("ends_at"),
		DownSince: number("down_since"), Cooldown: number("cooldown"), Ramp: number("ramp"), File: file,
		Window: decodeWindow(hash["window"]), Run: number("run"), RunSince: number("run_since"),
		Leases: decodeLeases(hash["leases"]), ProbeSuccesses: number("probe_successes"),
		Learned: state.Learned{StuckAfter: number("stuck_after"), FairDeadline: number("fair_deadline")},
	}
	for _, text := range members {
		if member, counted := decodeMember(text, b.Now, number("epoch")); counted {
			b.Members = append(b.Members, member)
		}
	}
	b.Declared, b.Conflict, b.Live = decodeLayer(hash["declared"]), decodeLayer(hash["conflict"]), decodeLayer(hash["live"])
	b.DeclaredAt, b.ConflictAt = number("declared_at"), number("conflict_at")
	b.plain = number("notice") == 0
	b.series, b.olderSeries, b.windowLabels = hash["series"], hash["older_series"], decodeBucketLabels(hash["window_labels"])
	b.Votes, b.Version = decodeVotes(hash["votes"], b.Now, number("epoch")), number("version")
	if b.Forced = number("forced") == 1; b.Forced {
		b.Note = decodeNote(hash["note"])
	}
	_ = json.Unmarshal([]byte(hash["controller"]), &b.Controller) // a breaker in window mode has none
	if trip := hash["trip"]; trip != "" {
		b.Trip = new(decodeEvent(trip))
	}
	if b.Now < number("latency_at")+latencyMemory.Milliseconds() {
		decodeLatency(hash["latency"]+","+hash["latency_before"], b.Latency)
	}
	for _, serial := range slices.Backward(slices.Sorted(maps.Keys(history))) {
		b.History = append(b.History, history[serial])
	}
	b.History, b.Tag = state.TrimHistory(b.History), "0"
	if serial, event, ok := strings.Cut(hash["last_action"], "|"); ok {
		b.LastAction = new(decodeEvent(event))
		b.Tag = serial + "-" + itoa(b.LastAction.At)
	}
	if _, event, ok := strings.Cut(hash["last_edit"], "|"); ok {
		b.LastEdit = new(decodeEvent(event))
	}
	return b
}
