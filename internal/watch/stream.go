package watch

import (
	"context"
	"errors"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// maxLag is how many frames a reader may fall behind.
	maxLag = 100_000
	// maxWrite is how many bytes of queued frames go into one write.
	maxWrite = 32 << 10
)

// The reasons why a stream ends or cannot start.
var (
	ErrUnhealthy = errors.New("this replica is not following the store")
	ErrBusy      = errors.New("this replica is starting too many streams at once; try again")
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
	// data is nil where readers must take a new snapshot: all, or those of the names that changed selects.
	data    []byte
	changed state.Patterns
}

func newLink() *link { return &link{ready: make(chan struct{})} }

func (m *Mirror) publish(frame wire.Frame) {
	if frame.View != nil {
		m.tail.name, frame.View = frame.View.Name, new(m.store.Resolve(*frame.View))
	}
	m.tail.data = frame.Encode()
	m.advance()
}

// publishSnapshot has readers take a new snapshot. If patterns are given, only those whom one concerns do.
func (m *Mirror) publishSnapshot(changed ...state.Pattern) {
	m.tail.changed = changed
	m.advance()
}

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

func (s *Stream) selects(name string) bool {
	return !slices.ContainsFunc(s.filters, func(f state.Patterns) bool { return !f.Match(name) })
}

// concerns reports whether some of the names that fit a pattern may be in the stream.
func (s *Stream) concerns(pattern state.Pattern) bool {
	return !slices.ContainsFunc(s.filters, func(f state.Patterns) bool { return !f.Overlap(pattern) })
}

// Next waits for frames, and returns their bytes, which the caller must not change.
func (s *Stream) Next(ctx context.Context) ([]byte, error) {
	if s.at == nil {
		return s.takeSnapshot(ctx)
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
		case frame.data == nil && (len(frame.changed) == 0 || slices.ContainsFunc(frame.changed, s.concerns)):
			return s.takeSnapshot(ctx)
		case frame.data == nil, frame.name != "" && !s.selects(frame.name):
		case out == nil:
			out = slices.Clip(frame.data)
		default:
			out = append(out, frame.data...)
		}
		s.at = s.at.next
	}
	return out, nil
}
