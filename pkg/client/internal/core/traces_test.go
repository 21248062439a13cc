package core_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// trace and step are the format that docs/protocol.md describes.
type trace struct {
	About  string      `json:"about"`
	Policy state.Layer `json:"policy"`
	Steps  []step      `json:"steps"`
}

type step struct {
	At     int64  `json:"at"`
	Random *int64 `json:"random"`

	Link     core.Link      `json:"link"`
	Snapshot *core.Snapshot `json:"snapshot"`
	View     *core.View     `json:"view"`
	Call     *core.Call     `json:"call"`
	Answer   *core.Answer   `json:"answer"`
	Delivery core.Delivery  `json:"delivery"`
	Renew    bool           `json:"renew"`
	Outcomes *core.Outcomes `json:"outcomes"`

	Keep   string          `json:"keep"`
	Ticket string          `json:"ticket"`
	Want   json.RawMessage `json:"want"`
	Report json.RawMessage `json:"report"`
}

func (s *step) input(ticket core.Ticket) core.Input {
	switch {
	case s.Link != "":
		return s.Link
	case s.Snapshot != nil:
		return *s.Snapshot
	case s.View != nil:
		return *s.View
	case s.Call != nil:
		return *s.Call
	case s.Answer != nil:
		return *s.Answer
	case s.Delivery != "":
		return s.Delivery
	case s.Renew:
		return core.Renew{}
	case s.Outcomes != nil:
		s.Outcomes.Ticket = ticket
		return *s.Outcomes
	}
	return core.Tick{}
}

func TestTraces(t *testing.T) {
	files, _ := filepath.Glob("../../../../test/traces/*.json")
	Equal(t, "some traces were found", len(files) > 0, true)
	for _, file := range files {
		text, err := os.ReadFile(file)
		Must(t, err)
		var traces []trace
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		Must(t, decoder.Decode(&traces))
		for _, trace := range traces {
			t.Run(filepath.Base(file)+"/"+trace.About, trace.replay)
		}
	}
}

func (trace trace) replay(t *testing.T) {
	b := core.New("db", trace.Policy, trace.Steps[0].At)
	tickets := map[string]core.Ticket{}
	for _, s := range trace.Steps {
		random := int64(state.RandomRange / 2)
		if s.Random != nil {
			random = *s.Random
		}
		decision := b.Apply(s.input(tickets[s.Ticket]), s.At, random)
		tickets[""], tickets[s.Keep] = decision.Ticket, decision.Ticket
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
func holds[T core.Decision | protocol.Entry](t *testing.T, at int64, got T, want json.RawMessage) {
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
