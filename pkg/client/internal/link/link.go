// Package link is a client's connection to the service. It follows one replica's
// stream, moves to the next when that fails, and carries reports.
package link

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// SilenceLimit is when a silent stream is replaced, in time for another
	// replica to answer before the client counts as disconnected.
	SilenceLimit    = 2500 * time.Millisecond
	disconnectAfter = 5 * time.Second
)

var (
	errSilent   = errors.New("the service has sent no heartbeat")
	errReadOnly = errors.New("the service's store takes no writes")
	// ErrThawed is the link's error from [Link.Restart] until the next stream delivers or fails.
	ErrThawed = errors.New("the process was frozen, and is reconnecting")
)

// Status is the state of the link.
type Status struct {
	Connected bool
	// Server is the replica that was last heard from.
	Server string
	// Err says why the link is not connected, once that is known.
	Err error
}

// Config is what a link needs of its client. The functions are called one at a time for the stream's frames.
type Config struct {
	Servers []wire.Endpoint
	// Client is the id of this process.
	Client string
	// Match narrows the stream to these patterns, if there are any.
	Match []string
	// Now is the client's clock, in milliseconds.
	Now func() int64

	OnView func(state.View)
	// OnSnapshot is told whether the snapshot is the first of its stream.
	OnSnapshot func(snapshot *wire.Snapshot, first bool)
	// OnStatus is called whenever the status is set, changed or not.
	OnStatus func(before, after Status)
}

// Link is safe for concurrent use.
type Link struct {
	Config
	// turn picks the server in use. Everything goes to that one until it fails.
	turn atomic.Uint64
	// stream is the number of the open stream, or 0.
	stream    atomic.Int64
	connected atomic.Bool
	// storeAhead is the store's time less the client's; 0 until it is known.
	storeAhead atomic.Int64

	mu     sync.Mutex
	status Status
	// streamErr is why the last stream ended, until a new one delivers.
	streamErr error
	// interrupt ends the present attempt at a stream, and restarted is to be called when the next has an answer.
	interrupt context.CancelCauseFunc
	restarted context.CancelFunc
}

// New returns a link, which needs [Link.Follow].
func New(config Config) *Link {
	return &Link{Config: config, interrupt: func(error) {}, restarted: func() {}}
}

// server is one replica, as it was picked.
type server struct {
	wire.Endpoint
	turn uint64
}

func (l *Link) pick() server {
	turn := l.turn.Load()
	return server{l.Servers[turn%uint64(len(l.Servers))], turn}
}

// moveOnFrom picks the next server, unless another request already has.
func (l *Link) moveOnFrom(s server) { l.turn.CompareAndSwap(s.turn, s.turn+1) }

// Connected is Status().Connected without the lock. It turns true just before a snapshot is handed over.
func (l *Link) Connected() bool { return l.connected.Load() }

// Status returns the state of the link.
func (l *Link) Status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status
}

func (l *Link) setStatus(change func()) {
	l.mu.Lock()
	before := l.status
	change()
	after := l.status
	l.connected.Store(after.Connected)
	l.mu.Unlock()
	l.OnStatus(before, after)
}

// Disconnect marks the link as down until the next heartbeat.
func (l *Link) Disconnect(cause error) {
	l.setStatus(func() {
		if errors.Is(cause, errSilent) {
			cause = cmp.Or(l.streamErr, cause)
		}
		l.status.Connected, l.status.Err = false, cause
	})
}

func (l *Link) syncClock(storeNow int64) {
	if storeNow > 0 {
		l.storeAhead.Store(storeNow - l.Now())
	}
}

// StoreTime converts one of the client's times, or returns 0 if it cannot yet.
func (l *Link) StoreTime(at int64) int64 {
	if ahead := l.storeAhead.Load(); ahead != 0 {
		return at + ahead
	}
	return 0
}

// Sleep reports false if the context ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
