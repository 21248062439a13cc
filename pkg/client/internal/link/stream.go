package link

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
)

const longestBackoff = 1500 * time.Millisecond

// Follow holds a stream open until the context ends.
func (l *Link) Follow(ctx context.Context) {
	heartbeat := time.AfterFunc(cutOffAfter, func() { l.CutOff(errSilent) })
	defer heartbeat.Stop()
	for failures, number := 1, int64(1); ; failures, number = failures+1, number+1 {
		s := l.pick()
		err := l.read(ctx, s, number, func() {
			failures = 0
			heartbeat.Reset(cutOffAfter)
			l.setStatus(func() { l.status, l.streamErr = Status{Connected: true, Server: s.URL}, nil })
		})
		l.stream.Store(0)
		if ctx.Err() != nil {
			return
		}
		l.moveOnFrom(s)
		l.mu.Lock()
		l.streamErr = err
		l.mu.Unlock()
		if failures%len(l.Servers) != 0 {
			continue
		}
		if !l.Connected() {
			l.CutOff(err)
		}
		// Jitter spreads out a fleet whose streams all ended together.
		backoff := min(200*time.Millisecond<<min(failures/len(l.Servers), 4), longestBackoff)
		if !Sleep(ctx, backoff/4+rand.N(backoff*3/4)) {
			return
		}
	}
}

// read follows one replica until that fails, calling alive at each sign of the store.
func (l *Link) read(ctx context.Context, s server, number int64, alive func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(SilenceLimit, func() { cancel(errSilent) })
	defer watchdog.Stop()
	s.Header = http.Header{protocol.StreamHeader: {protocol.StreamID{Client: l.Client, Number: number}.String()}}
	response, err := s.Send(ctx, http.MethodGet, "/v1/watch", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The first snapshot can be megabytes long.
	watchdog.Reset(2 * SilenceLimit)
	first := true
	return protocol.ReadStream(response.Body, func(frame protocol.Frame) {
		switch snapshot := frame.Snapshot; {
		case frame.View != nil:
			l.OnView(*frame.View)
			return
		case snapshot != nil && snapshot.ReadOnly:
			// Its overrides hold, but nothing counts there. The watchdog moves on to the next replica.
			l.OnSnapshot(snapshot, false)
			l.CutOff(errReadOnly)
			watchdog.Reset(SilenceLimit)
			return
		case snapshot != nil:
			l.syncClock(snapshot.Now)
			snapshot.Level = max(1, snapshot.Level)
			if s.level.Store(int64(snapshot.Level)); snapshot.Level >= protocol.Level {
				l.stream.Store(number)
			}
			// Connected first, or a half-open breaker would hand over to its local circuit.
			l.connected.Store(true)
			l.OnSnapshot(snapshot, first)
			first = false
		default:
			l.syncClock(frame.Heartbeat.Now)
		}
		watchdog.Reset(SilenceLimit)
		alive()
	})
}
