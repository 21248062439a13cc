package core_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
	"github.com/breakerd/breakerd/pkg/client/internal/trace"
)

func TestTraces(t *testing.T) {
	files, _ := filepath.Glob("../../../../test/traces/*.json")
	Equal(t, "some traces were found", len(files) > 0, true)
	for _, file := range files {
		text, err := os.ReadFile(file)
		Must(t, err)
		for _, example := range parse(t, text) {
			t.Run(filepath.Base(file)+"/"+example.About, func(t *testing.T) { replay(t, example) })
		}
	}
}

// The other languages replay these, so they must be in the format, and leave no kind of decision out.
func TestRandomTracesReplayAndMeetEveryDecision(t *testing.T) {
	traces, seen := parse(t, trace.Random(1)), map[string]bool{}
	for _, random := range traces[:10] {
		replay(t, random)
	}
	for _, random := range traces {
		b := trace.NewPlayer(random.Policy, random.Steps[0].At)
		for _, s := range random.Steps {
			d := b.Play(s)
			seen[fmt.Sprint(d.Action, " ", d.Reason, " ", d.Local)] = true
		}
	}
	for _, decision := range []string{
		"wait  false", "admit  false", "admit  true", "ask half_open false", "probe half_open true",
		"refuse forced_open false", "refuse open false", "refuse half_open false", "refuse half_open true", "refuse local_open true",
		"draw ramp false", "draw ramp true", "draw open false", "draw half_open false", "draw local_open true", "draw half_open true",
	} {
		Equal(t, "the traces hold "+decision, seen[decision], true)
	}
}

func parse(t *testing.T, text []byte) (traces []trace.Trace) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	Must(t, decoder.Decode(&traces))
	return traces
}

func replay(t *testing.T, example trace.Trace) {
	b := trace.NewPlayer(example.Policy, example.Steps[0].At)
	for _, s := range example.Steps {
		decision := b.Play(s)
		if s.Want != nil {
			holds(t, s.At, decision, s.Want)
		}
		if s.Report == nil {
			continue
		}
		entry, _, due := b.TakeReport(s.At)
		if wanted := string(s.Report) != "null"; due != wanted {
			t.Fatalf("at %d: a report is due: %v, want %v", s.At, due, wanted)
		}
		holds(t, s.At, entry, s.Report)
	}
}

// holds checks the fields that want names. It lays want over a copy of got, which must not change.
func holds[T core.Decision | wire.Entry](t *testing.T, at int64, got T, want json.RawMessage) {
	t.Helper()
	text, err := json.Marshal(got)
	Must(t, err)
	var before, after T
	Must(t, json.Unmarshal(text, &before))
	Must(t, json.Unmarshal(text, &after))
	decoder := json.NewDecoder(bytes.NewReader(want))
	decoder.DisallowUnknownFields()
	Must(t, decoder.Decode(&after))
	if !reflect.DeepEqual(before, after) {
		t.Fatalf("at %d: got %s\nwant %s", at, text, want)
	}
}
