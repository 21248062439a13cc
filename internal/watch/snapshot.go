package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// A snapshot's durations age, so readers share one only briefly.
	snapshotLifetime = 100 * time.Millisecond
	// newStreamWait is how long a new stream waits for its turn before it is turned away.
	newStreamWait = time.Second
)

// snapshots makes one snapshot at a time, outside the mirror's lock, so that no number of readers holds up the heartbeats.
// Readers who wait together share the work.
type snapshots struct {
	// turn is full while one is being made, and guards the rest. newcomer lets only one new stream queue for it.
	turn, newcomer chan struct{}

	// These were copied from the mirror at copiedAt, when its next frame was at.
	at       *link
	copiedAt time.Time
	views    []*mirrored
	identity string
	readOnly bool
	// byFilter holds what has been made of them.
	byFilter map[string][]byte
}

func enter(ctx context.Context, turn chan<- struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// takeSnapshot returns a snapshot that is no older than the call, and moves the stream to the frame after it.
func (s *Stream) takeSnapshot(ctx context.Context) ([]byte, error) {
	m, shared := s.mirror, &s.mirror.snapshots
	since, asked := m.head.Load(), time.Now()
	if s.at == nil {
		waiting, cancel := context.WithTimeoutCause(ctx, newStreamWait, ErrBusy)
		defer cancel()
		if err := enter(waiting, shared.newcomer); err != nil {
			return nil, err
		}
		defer func() { <-shared.newcomer }()
	}
	if err := enter(ctx, shared.turn); err != nil {
		return nil, err
	}
	defer func() { <-shared.turn }()
	if m.Access() == NoAccess {
		return nil, ErrUnhealthy
	}
	if shared.at == nil || shared.at.serial < since || asked.Sub(shared.copiedAt) > snapshotLifetime {
		m.copyForSnapshots()
		slices.SortFunc(shared.views, byName)
	}
	filter := fmt.Sprintf("%q", s.filters)
	if shared.byFilter[filter] == nil {
		shared.byFilter[filter] = s.encodeSnapshot()
	}
	s.at = shared.at
	return shared.byFilter[filter], nil
}

func (m *Mirror) copyForSnapshots() {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &m.snapshots
	s.at, s.copiedAt, s.byFilter = m.tail, time.Now(), map[string][]byte{}
	s.views, s.identity, s.readOnly = slices.AppendSeq(s.views[:0], maps.Values(m.views)), m.identity, m.readOnly
}

// release lets go of a copy that is too old to share. It would keep every later frame in memory.
func (s *snapshots) release() {
	select {
	case s.turn <- struct{}{}:
		if time.Since(s.copiedAt) > snapshotLifetime {
			s.at, s.views, s.byFilter = nil, nil, nil
		}
		<-s.turn
	default:
	}
}

func (s *Stream) encodeSnapshot() []byte {
	st, shared := s.mirror.store, &s.mirror.snapshots
	snapshot := wire.Snapshot{Now: st.Now(), Protocol: wire.Protocol, Identity: shared.identity + st.PoliciesID(), ReadOnly: shared.readOnly, Views: []state.View{}}
	for pattern := range st.Policies() {
		if s.concerns(pattern) {
			snapshot.Configured = append(snapshot.Configured, pattern)
		}
	}
	for _, o := range st.Standings() {
		if !o.Over(snapshot.Now) && s.concerns(o.Match) {
			snapshot.Standing = append(snapshot.Standing, wire.StandingViewOf(&o, snapshot.Now))
		}
	}
	for _, b := range s.candidates(shared.views) {
		if s.selects(b.view.Name) {
			snapshot.Views = append(snapshot.Views, st.Resolve(b.aged()))
		}
	}
	return wire.Frame{Snapshot: &snapshot}.Encode()
}

func byName(a, b *mirrored) int { return strings.Compare(a.view.Name, b.view.Name) }

// candidates returns those of the sorted views whose names start as one of the stream's patterns does.
func (s *Stream) candidates(views []*mirrored) (found []*mirrored) {
	if len(s.filters) == 0 {
		return views
	}
	for _, pattern := range s.filters[0] {
		prefix, _, _ := strings.Cut(string(pattern), "*")
		i, _ := slices.BinarySearchFunc(views, prefix, func(b *mirrored, prefix string) int { return strings.Compare(b.view.Name, prefix) })
		for ; i < len(views) && strings.HasPrefix(views[i].view.Name, prefix); i++ {
			found = append(found, views[i])
		}
	}
	slices.SortFunc(found, byName)
	return slices.Compact(found)
}
