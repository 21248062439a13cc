package watch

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

func (m *Mirror) publish(frame wire.Frame) {
	if frame.View != nil {
		m.tail.name, frame.View = frame.View.Name, new(m.store.Resolve(*frame.View))
	}
	m.tail.data = frame.Encode()
	m.advance()
}

func (m *Mirror) publishSnapshot() { m.advance() }

func (m *Mirror) advance() {
	filled := m.tail
	m.tail = newLink()
	m.tail.serial, filled.next = filled.serial+1, m.tail
	m.head.Store(m.tail.serial)
	close(filled.ready)
}

// Stream is one reader's place in the sequence of frames.
type Stream struct {
	mirror *Mirror
	// filters each narrow the stream.
	filters []state.Patterns
	at      *link
}

// Stream returns a stream of the breakers that every filter selects, starting with a snapshot.
func (m *Mirror) Stream(filters ...state.Patterns) *Stream {
	return &Stream{mirror: m, filters: slices.DeleteFunc(filters, func(f state.Patterns) bool { return len(f) == 0 })}
}

// concerns reports whether a name, or some of the names that fit a pattern, may be in the stream.
func (s *Stream) concerns(pattern state.Pattern) bool {
	return !slices.ContainsFunc(s.filters, func(f state.Patterns) bool { return !f.Overlap(pattern) })
}

// Next waits for frames, and returns their bytes, which the caller must not change.
func (s *Stream) Next(ctx context.Context) ([]byte, error) {
	if s.at == nil {
		return s.takeSnapshot()
	}
	if s.mirror.head.Load()-s.at.serial > maxLag {
		return nil, ErrTooSlow
	}
	var out []byte
	for len(out) == 0 || len(out) < maxWrite && s.at.serial < s.mirror.head.Load() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.at.ready:
		}
		switch frame := s.at; {
		case frame.data == nil:
			return s.takeSnapshot()
		case frame.name != "" && !s.concerns(state.Pattern(frame.name)):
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
	m := s.mirror
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.healthy {
		return nil, ErrUnhealthy
	}
	shared := len(s.filters) == 0
	if shared && m.snapshot.serial == m.tail.serial && time.Since(m.snapshot.made) < snapshotLifetime {
		s.at = m.tail
		return m.snapshot.data, nil
	}
	snapshot := wire.Snapshot{Now: m.store.Now(), Protocol: wire.Protocol, Identity: m.identity + m.store.PoliciesID(), Views: []state.View{}}
	snapshot.ReadOnly = m.readOnly
	for pattern := range m.store.Policies() {
		if s.concerns(pattern) {
			snapshot.Configured = append(snapshot.Configured, pattern)
		}
	}
	for _, o := range m.store.Standings() {
		if !o.Over(snapshot.Now) && s.concerns(o.Match) {
			snapshot.Standing = append(snapshot.Standing, wire.StandingViewOf(&o, snapshot.Now))
		}
	}
	for name, b := range m.views {
		if s.concerns(state.Pattern(name)) {
			snapshot.Views = append(snapshot.Views, m.store.Resolve(b.aged()))
		}
	}
	data := wire.Frame{Snapshot: &snapshot}.Encode()
	if s.at = m.tail; shared {
		m.snapshot = cachedSnapshot{serial: m.tail.serial, made: time.Now(), data: data}
	}
	return data, nil
}
