package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

// fakeService answers as a test tells it to. It gives its views to a new stream and to a report that lacks them, and pushes none.
type fakeService struct {
	mu sync.Mutex
	// delay is how long each request takes.
	delay      time.Duration
	pace       int64
	views      []state.View
	configured []state.Pattern
	// hidden keeps the views out of the snapshot, and down fails every report.
	hidden, down bool
	// grant is what each entry is answered with, and answer gives its permits.
	grant  state.Grant
	answer func(state.Want) state.Permits

	entries []state.Entry
}

func (s *fakeService) set(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *fakeService) roundTrip(r *http.Request) (*http.Response, error) {
	var delay time.Duration
	s.set(func() { delay = s.delay })
	if !link.Sleep(r.Context(), delay) {
		return nil, r.Context().Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Path == "/v1/reports" {
		receipt, err := s.takeReport(r.Body)
		if err != nil {
			return nil, err
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(wire.JSON(receipt)))}, nil
	}
	body, stream := io.Pipe()
	frame := wire.Frame{Snapshot: &wire.Snapshot{Configured: s.configured}}
	if !s.hidden {
		frame.Snapshot.Views = slices.Clone(s.views)
	}
	go func() {
		defer stream.Close()
		for open := true; open; open = link.Sleep(r.Context(), time.Second) {
			_, _ = stream.Write(frame.Encode())
			frame = wire.Frame{Heartbeat: &wire.Heartbeat{}}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
}

func (s *fakeService) takeReport(body io.Reader) (receipt wire.Receipt, err error) {
	if s.down {
		return receipt, errors.New("connection refused")
	}
	var report wire.Report
	receipt.Pace = s.pace
	err = json.NewDecoder(body).Decode(&report)
	for _, entry := range report.Entries {
		s.entries, err = append(s.entries, entry), errors.Join(err, wire.CheckEntry(&entry))
		for _, view := range s.views {
			if view.Name != entry.Name {
				continue
			}
			if view.Version != entry.Version {
				receipt.Views = append(receipt.Views, view)
			}
			grant := s.grant
			grant.Name, grant.Generation = view.Name, view.Generation
			for _, want := range entry.Wants {
				permits := s.answer(want)
				permits.Priority = want.Priority
				grant.Permits = append(grant.Permits, permits)
			}
			receipt.Grants = append(receipt.Grants, grant)
		}
	}
	return receipt, err
}

// heard returns the entries about one breaker.
func (s *fakeService) heard(name string) (entries []state.Entry) {
	s.set(func() {
		entries = slices.DeleteFunc(slices.Clone(s.entries), func(e state.Entry) bool { return e.Name != name })
	})
	return entries
}

func (s *fakeService) latest(name string) state.Entry {
	entries := s.heard(name)
	return entries[len(entries)-1]
}

// sum adds up the entries about one breaker.
func (s *fakeService) sum(name string) (sum state.Entry) {
	for _, e := range s.heard(name) {
		sum.Successes += e.Successes
		sum.Failures += e.Failures
		sum.Refused += e.Refused
		sum.Unused += e.Unused
		sum.Late.Successes += e.Late.Successes
		sum.Late.Failures += e.Late.Failures
		sum.RetryAfter = max(sum.RetryAfter, e.RetryAfter)
		sum.Wants = append(sum.Wants, e.Wants...)
		sum.Kinds.Merge(e.Kinds)
		sum.Shadowed.Add(e.Shadowed)
	}
	return sum
}
