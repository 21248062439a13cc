package link

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/breakerd/breakerd/internal/wire"
)

const longestBackoff = 1500 * time.Millisecond

// Follow holds a stream open until the context ends.
func (l *Link) Follow(ctx context.Context) {
	heartbeat := time.AfterFunc(disconnectAfter, func() { l.Disconnect(errSilent) })
	defer heartbeat.Stop()
	for failures, number := 1, int64(1); ctx.Err() == nil; failures, number = failures+1, number+1 {
		attempt, end := context.WithCancelCause(ctx)
		s, answered := l.pick(), l.beginAttempt(end)
		err := l.read(attempt, s, number, func() {
			failures = 0
			heartbeat.Reset(disconnectAfter)
			l.setStatus(func() { l.status, l.streamErr = Status{Connected: true, Server: s.URL}, nil })
			answered()
		})
		l.stream.Store(0)
		if attempt.Err() == nil {
			l.moveOnFrom(s)
			l.mu.Lock()
			l.streamErr = err
			l.mu.Unlock()
			if failures%len(l.Servers) == 0 {
				l.backOff(attempt, failures/len(l.Servers), err)
			}
		}
		end(nil)
	}
}

// beginAttempt lets Restart end an attempt, and returns the function that tells Restart's caller of an answer.
func (l *Link) beginAttempt(end context.CancelCauseFunc) (answered func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interrupt = end
	return l.restarted
}

// backOff pauses after a round in which every replica failed.
func (l *Link) backOff(attempt context.Context, rounds int, cause error) {
	if !l.Connected() {
		l.Disconnect(cause)
	}
	l.mu.Lock()
	l.restarted()
	l.mu.Unlock()
	// Jitter spreads out a fleet whose streams all ended together.
	backoff := min(200*time.Millisecond<<min(rounds, 4), longestBackoff)
	Sleep(attempt, backoff/4+rand.N(backoff*3/4))
}

// Restart is for a process that has been frozen. It drops the stream, whose unread frames
// are old, and opens another at once. It calls answered when that delivers, or every replica has failed.
func (l *Link) Restart(answered context.CancelFunc) {
	l.storeAhead.Store(0) // the client's clock may have stood still
	l.setStatus(func() {
		l.status.Connected, l.status.Err = false, ErrThawed
		l.restarted = answered
		l.interrupt(ErrThawed)
	})
}

// read follows one replica until that fails, calling alive at each sign of the store.
func (l *Link) read(ctx context.Context, s server, number int64, alive func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(SilenceLimit, func() { cancel(errSilent) })
	defer watchdog.Stop()
	var conn connection
	defer conn.closeIfSilent(ctx)
	s.Header = http.Header{wire.StreamHeader: {wire.StreamID{Client: l.Client, Number: number}.String()}}
	path := "/v1/watch"
	if len(l.Match) > 0 {
		path += "?" + url.Values{"match": l.Match}.Encode()
	}
	response, err := s.Send(conn.trace(ctx), http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The first snapshot can be megabytes long.
	watchdog.Reset(2 * SilenceLimit)
	first := true
	return wire.ReadStream(response.Body, func(frame wire.Frame) {
		switch snapshot := frame.Snapshot; {
		case ctx.Err() != nil:
			return
		case frame.View != nil:
			l.OnView(*frame.View)
			return
		case snapshot != nil && snapshot.ReadOnly:
			// Its overrides hold, but nothing counts there. The watchdog moves on to the next replica.
			l.OnSnapshot(snapshot, false)
			l.Disconnect(errReadOnly)
			watchdog.Reset(SilenceLimit)
			return
		case snapshot != nil:
			l.syncClock(snapshot.Now)
			l.stream.Store(number)
			// Connected first, or a limited breaker would start on its own permits.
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
