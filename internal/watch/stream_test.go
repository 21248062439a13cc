package watch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// newMirror returns a healthy mirror that does not run, so it holds only what the test gives it.
func newMirror(t *testing.T) *Mirror {
	st, err := store.Open(store.Address{URL: "redis://" + FreeAddr(t)}, store.Options{})
	Must(t, err)
	t.Cleanup(func() { Must(t, st.Close()) })
	m := New(st, slog.New(slog.DiscardHandler), nil)
	m.resume("identity", nil)
	return m
}

func forced(name string, version int64) state.View {
	return state.View{Name: name, Version: version, State: state.Open, Forced: true, Forever: true}
}

// next describes the frames of a stream's next write, as "snapshot(a1) b2 heartbeat".
func next(t *testing.T, s *Stream) string {
	t.Helper()
	data, err := s.Next(t.Context())
	Must(t, err)
	var frames []string
	_ = wire.ReadStream(bytes.NewReader(data), func(f wire.Frame) {
		switch {
		case f.Snapshot != nil:
			views := ""
			for _, view := range f.Snapshot.Views {
				views += fmt.Sprint(view.Name, view.Version)
			}
			frames = append(frames, "snapshot("+views+")")
		case f.View != nil:
			frames = append(frames, fmt.Sprint(f.View.Name, f.View.Version))
		default:
			frames = append(frames, "heartbeat")
		}
	})
	return strings.Join(frames, " ")
}

func TestAStreamIsASnapshotAndThenEachNewerView(t *testing.T) {
	m := newMirror(t)
	m.receive(forced("a", 5))
	early := m.Stream(nil)
	Equal(t, "first write", next(t, early), "snapshot(a5)")
	m.receive(forced("a", 4))
	m.receive(forced("b", 1))
	m.beat()
	m.receive(state.View{Name: "a", Version: 6, State: state.Closed, Plain: true})
	Equal(t, "second write", next(t, early), "b1 heartbeat a6")
	Equal(t, "a later reader", next(t, m.Stream(nil)), "snapshot(b1)")
}

func TestAStreamCarriesOnlyTheNamesThatMatch(t *testing.T) {
	m := newMirror(t)
	pattern, err := state.ParsePattern("a*")
	Must(t, err)
	m.receive(forced("b", 1))
	Equal(t, "a reader of everything", next(t, m.Stream(nil)), "snapshot(b1)")
	narrow := m.Stream(state.Patterns{pattern})
	Equal(t, "first write", next(t, narrow), "snapshot()")
	m.receive(forced("b", 2))
	m.receive(forced("a", 1))
	m.beat()
	Equal(t, "second write", next(t, narrow), "a1 heartbeat")
	m.receive(forced("ab", 1))
	m.receive(forced("c", 1))
	Equal(t, "patterns that overlap", next(t, m.Stream(state.Patterns{"*b", "a*"})), "snapshot(a1ab1b2)")
}

func TestAStoreThatWentBackwardsGivesReadersASnapshot(t *testing.T) {
	m := newMirror(t)
	m.receive(forced("a", 5))
	s := m.Stream(nil)
	next(t, s)
	clear(m.touched)
	m.correct([]state.View{forced("a", 3)})
	Equal(t, "next write", next(t, s), "snapshot(a3)")
}

func TestEveryReaderGetsEveryViewInOrderWhileOneNeverReads(t *testing.T) {
	const readers, views = 8, 2000
	m := newMirror(t)
	next(t, m.Stream(nil))
	var want []string
	for version := range int64(views) {
		want = append(want, fmt.Sprint("a", version+1))
	}
	var got [readers][]string
	var reading sync.WaitGroup
	for i := range readers {
		s := m.Stream(nil)
		next(t, s)
		reading.Go(func() {
			for len(got[i]) < views {
				got[i] = append(got[i], strings.Fields(next(t, s))...)
			}
		})
	}
	for version := range int64(views) {
		m.receive(forced("a", version+1))
	}
	reading.Wait()
	for i := range readers {
		Equal(t, "views", strings.Join(got[i], " "), strings.Join(want, " "))
	}
}

func TestAReaderThatIsBehindGetsBoundedWritesAndIsDroppedInTheEnd(t *testing.T) {
	m := newMirror(t)
	s := m.Stream(nil)
	next(t, s)
	for range maxLag {
		m.beat()
	}
	data, err := s.Next(t.Context())
	Must(t, err)
	Equal(t, "the write is about the limit", len(data) >= maxWrite && len(data) < maxWrite+100, true)
	for range maxWrite {
		m.beat()
	}
	_, err = s.Next(t.Context())
	Equal(t, "too slow", errors.Is(err, ErrTooSlow), true)
}

func TestAStreamEndsWithItsContextAndCannotStartWithoutTheStore(t *testing.T) {
	m := newMirror(t)
	s := m.Stream(nil)
	next(t, s)
	m.healthy = false
	m.beat()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Next(ctx)
	Equal(t, "it ended, with no heartbeat", errors.Is(err, context.Canceled), true)
	_, err = m.Stream(nil).Next(t.Context())
	Equal(t, "unhealthy", errors.Is(err, ErrUnhealthy), true)
}

func TestAStandingOverrideCostsOnlyTheStreamsThatItConcerns(t *testing.T) {
	m := newMirror(t)
	all, mail, stripe := m.Stream(nil), m.Stream(state.Patterns{"mail"}), m.Stream(state.Patterns{"stripe:*"})
	for _, s := range []*Stream{all, mail, stripe} {
		next(t, s)
	}
	ended := state.Standing{ID: "1", Match: "*:charges", EndedAt: 1}
	m.publishSnapshot(patternsOfChanges(state.Standings{{ID: "1", Match: ended.Match}, {ID: "2", Match: "*"}}, state.Standings{ended, {ID: "2", Match: "*"}})...)
	m.beat()
	Equal(t, "next writes", next(t, all)+" "+next(t, stripe)+" "+next(t, mail), "snapshot() snapshot() heartbeat")
}

func TestSlowSnapshotsTurnAwayNewStreamsAndHoldUpNoOther(t *testing.T) {
	m := newMirror(t)
	open := m.Stream(nil)
	next(t, open)
	m.snapshots.turn <- struct{}{}
	m.snapshots.newcomer <- struct{}{}
	_, err := m.Stream(nil).Next(t.Context())
	Equal(t, "a new stream", err, ErrBusy)
	m.receive(forced("a", 1))
	m.beat()
	Equal(t, "an open one", next(t, open), "a1 heartbeat")

	m.publishSnapshot()
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = open.Next(gone)
	Equal(t, "a reader that has gone", err, context.Canceled)
	<-m.snapshots.turn
	Equal(t, "an open stream does not queue behind new ones", next(t, open), "snapshot(a1)")
}
