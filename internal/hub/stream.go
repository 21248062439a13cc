package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// maxLag is how many frames a reader may fall behind.
	maxLag = 100_000
	// maxWrite is how many bytes of queued frames go into one write.
	maxWrite = 32 << 10
	// A snapshot's durations age, so readers share one only briefly.
	snapshotLifetime = 100 * time.Millisecond
)

// The reasons why a stream ends or cannot start.
var (
	ErrUnhealthy = errors.New("this replica is not following the store")
	ErrTooSlow   = errors.New("the reader fell too far behind")
)

// link is one frame in a list that every reader walks at its own speed.
// Publishing never waits for a reader, and what all have passed is garbage.
type link struct {
	serial int64
	// ready is closed once the other fields are set.
	ready chan struct{}
	next  *link
	name  string
	// data is nil where readers must take a new snapshot.
	data []byte
}

func newLink() *link { return &link{ready: make(chan struct{})} }

type cachedSnapshot struct {
	serial int64
	made   time.Time
	data   []byte
}

func (h *Hub) publish(frame wire.Frame) {
	if frame.View != nil {
		h.tail.name = frame.View.Name
	}
	h.tail.data = frame.Encode()
	h.advance()
}

func (h *Hub) publishSnapshot() { h.advance() }

func (h *Hub) advance() {
	filled := h.tail
	h.tail = newLink()
	h.tail.serial, filled.next = filled.serial+1, h.tail
	h.head.Store(h.tail.serial)
	close(filled.ready)
}

// Stream is one reader's place in the sequence of frames.
type Stream struct {
	hub   *Hub
	match state.Patterns
	at    *link
}

// Stream returns a stream of the breakers that match, starting with a snapshot.
func (h *Hub) Stream(match state.Patterns) *Stream { return &Stream{hub: h, match: match} }

// Next waits for frames, and returns their bytes, which the caller must not change.
func (s *Stream) Next(ctx context.Context) ([]byte, error) {
	if s.at == nil {
		return s.takeSnapshot()
	}
	if s.hub.head.Load()-s.at.serial > maxLag {
		return nil, ErrTooSlow
	}
	var out []byte
	for len(out) == 0 || len(out) < maxWrite && s.at.serial < s.hub.head.Load() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.at.ready:
		}
		switch frame := s.at; {
		case frame.data == nil:
			return s.takeSnapshot()
		case frame.name != "" && !s.match.Match(frame.name):
		case out == nil:
			out = slices.Clip(frame.data)
		default:
			out = append(out, frame.data...)
		}
		s.at = s.at.next
	}
	return out, nil
}

func (s *Stream) takeSnapshot() ([]byte, error) {
	h := s.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.healthy {
		return nil, ErrUnhealthy
	}
	shared := len(s.match) == 0
	if shared && h.snapshot.serial == h.tail.serial && time.Since(h.snapshot.made) < snapshotLifetime {
		s.at = h.tail
		return h.snapshot.data, nil
	}
	snapshot := wire.Snapshot{Now: h.store.Now(), Identity: h.identity, Policies: h.store.Policies(), Views: []state.View{}}
	for name, m := range h.mirror {
		if s.match.Match(name) {
			snapshot.Views = append(snapshot.Views, m.aged())
		}
	}
	data := wire.Frame{Snapshot: &snapshot}.Encode()
	if s.at = h.tail; shared {
		h.snapshot = cachedSnapshot{serial: h.tail.serial, made: time.Now(), data: data}
	}
	return data, nil
}
