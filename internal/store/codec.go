package store

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// The scripts reply in delimited text and integers: their own JSON differs between Redis and miniredis.

func itoa(n int64) string { return strconv.FormatInt(n, 10) }

func atoi(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func bit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

// parts cuts text into exactly n parts; the last takes the rest.
func parts(text, separator string, n int) []string {
	cut := strings.SplitN(text, separator, n)
	return append(cut, make([]string, n-len(cut))...)
}

// encodeInstance keeps the scripts' delimiters out of users' text.
func encodeInstance(name string) string { return url.QueryEscape(name) }

func decodeInstance(text string) string {
	name, _ := url.QueryUnescape(text)
	return name
}

// encodeLayer sorts the fields as edit.lua does, so equal layers are equal text.
func encodeLayer(layer state.Layer) string {
	var pairs []string
	for field, value := range layer.All() {
		pairs = append(pairs, field.String()+"="+itoa(value))
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

func decodeLayer(text string) state.Layer {
	var layer state.Layer
	if text == "" {
		return layer
	}
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, "=")
		if field, err := state.ParseField(name); err == nil {
			_ = layer.Set(field, atoi(value))
		}
	}
	return layer
}

func encodeNote(note state.Note) string {
	text, _ := json.Marshal(note)
	return string(text)
}

func decodeNote(text string) state.Note {
	var note state.Note
	_ = json.Unmarshal([]byte(text), &note) // an override holds even if its note is damaged
	return note
}

func decodeLatency(text string, into state.Latency) {
	for pair := range strings.SplitSeq(text, ",") {
		if bucket, calls, ok := strings.Cut(pair, ":"); ok {
			into[int(atoi(bucket))] += atoi(calls)
		}
	}
}

func decodeCounts(text string) state.Counts {
	n := parts(text, ",", 7)
	return state.Counts{
		Successes: atoi(n[0]), Failures: atoi(n[1]), Slow: atoi(n[2]), Started: atoi(n[3]),
		Ignored: atoi(n[4]), Refused: atoi(n[5]), Stale: atoi(n[6]),
	}
}

func decodeWindow(text string) state.Window {
	var window state.Window
	for bucket := range strings.SplitSeq(text, ";") {
		if start, counts, ok := strings.Cut(bucket, ","); ok {
			window = append(window, state.Bucket{Start: atoi(start), Counts: decodeCounts(counts)})
		}
	}
	return window
}

func decodeLeases(text string) []state.Lease {
	var leases []state.Lease
	for lease := range strings.SplitSeq(text, ";") {
		if p := parts(lease, ",", 4); lease != "" {
			leases = append(leases, state.Lease{ID: p[0], Expires: atoi(p[1]), Instance: decodeInstance(p[3])})
		}
	}
	return leases
}

func decodeEvent(text string) state.Event {
	p := parts(text, "|", 11)
	var stored struct {
		state.Note
		Labels  string `json:"labels"`
		Shadow  bool   `json:"shadow"`
		Repeats int64  `json:"repeats"`
		FirstAt int64  `json:"first_at"`
	}
	_ = json.Unmarshal([]byte(p[10]), &stored) // many events have none of these
	note := stored.Note
	// A script writes these two notes itself, from text in the scripts' own forms.
	if cause := state.Cause(p[3]); cause == state.PolicyDeclared || cause == state.PolicyFileChanged {
		note.Actor, note.Detail = decodeInstance(note.Actor), decodeLayer(note.Detail).String()
	}
	return state.Event{
		At: atoi(p[0]), From: state.State(p[1]), To: state.State(p[2]), Cause: state.Cause(p[3]),
		Evidence: state.Evidence{
			Calls: atoi(p[4]), Failures: atoi(p[5]), Slow: atoi(p[6]), FailingMembers: atoi(p[7]), Members: atoi(p[8]),
		},
		Cooldown: atoi(p[9]), Note: note,
		Kinds: decodeLabels(stored.Labels).Kinds, Shadow: stored.Shadow, Repeats: stored.Repeats, FirstAt: stored.FirstAt,
	}
}

// decodeView reads what view writes in scripts/lua/lib/operation.lua.
func decodeView(text string) (view state.View, ok bool) {
	p := parts(text, "|", 14)
	view = state.View{
		Name: p[0], Version: atoi(p[1]), Generation: p[2], State: state.State(p[3]), Forced: p[4] == "1", Left: atoi(p[5]),
		Ramp: atoi(p[6]), RampLeft: atoi(p[7]), Standing: p[8] == "1", Plain: p[9] == "1",
		Learned: state.Learned{StuckAfter: atoi(p[10]), FairDeadline: atoi(p[11])}, Declared: decodeLayer(p[12]), Live: decodeLayer(p[13]),
	}
	// An override that had run out would have ended before the view was made.
	view.Forever = view.Forced && view.Left == 0
	return view, view.State != "" && state.CheckName(view.Name) == nil
}
