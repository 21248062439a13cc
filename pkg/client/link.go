package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
)

const (
	// remotePatience is the longest that a call waits on the service: for the
	// first snapshot, or for a probe's lease and result together.
	remotePatience = 250 * time.Millisecond
	// A silent stream is replaced after silenceLimit, in time for another replica
	// to answer before the client counts as cut off.
	silenceLimit   = 2500 * time.Millisecond
	cutOffAfter    = 5 * time.Second
	longestBackoff = 1500 * time.Millisecond
)

var (
	errSilent   = errors.New("the service has sent no heartbeat")
	errReadOnly = errors.New("the service's store takes no writes")
	errClosed   = errors.New("breakerd: the client is closed")
)

// Status describes a client's link to the service.
type Status struct {
	// Connected is false while the client is cut off, and before it first
	// connects. Breakers then run on their local circuits.
	Connected bool
	// Server is the replica that the client last heard from.
	Server string
	// Err says why the client is not connected, once that is known.
	Err error
}

type link struct {
	connected atomic.Bool
	// started is closed when calls no longer wait for the first snapshot.
	started   chan struct{}
	startOnce sync.Once

	mu     sync.Mutex
	status Status
	// streamErr is why the last stream ended, until a new one delivers.
	streamErr error
}

// Status returns the state of the link.
func (c *Client) Status() Status {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	return c.link.status
}

func (c *Client) starting() bool {
	select {
	case <-c.link.started:
		return false
	default:
		return true
	}
}

func (c *Client) endStartup() {
	c.link.startOnce.Do(func() {
		close(c.link.started)
		c.refreshAll()
	})
}

// setStatus logs a change of the link, and has every breaker take it into account.
func (c *Client) setStatus(change func(*link)) {
	l := &c.link
	l.mu.Lock()
	before := l.status
	change(l)
	after := l.status
	l.connected.Store(after.Connected)
	if after.Err != nil && before.Err == nil {
		c.notifier.log(slog.LevelWarn, "cut off from breakerd; local circuits take over", slog.String("error", after.Err.Error()))
	} else if after.Connected && before.Err != nil {
		c.notifier.log(slog.LevelInfo, "rejoined breakerd", slog.String("server", after.Server))
	}
	l.mu.Unlock()
	if after.Connected != before.Connected {
		c.refreshAll()
	}
	c.endStartup()
}

func (c *Client) cutOff(cause error) {
	c.setStatus(func(l *link) {
		if errors.Is(cause, errSilent) {
			cause = cmp.Or(l.streamErr, cause)
		}
		l.status.Connected, l.status.Err = false, cause
	})
}

// watch holds a stream open until the client closes.
func (c *Client) watch() {
	defer c.endStartup()
	defer time.AfterFunc(remotePatience-c.elapsed(), c.endStartup).Stop()
	heartbeat := time.AfterFunc(cutOffAfter, func() { c.cutOff(errSilent) })
	defer heartbeat.Stop()
	for failures := 1; ; failures++ {
		endpoint, failed := c.servers.pick()
		err := c.stream(endpoint, func() {
			failures = 0
			heartbeat.Reset(cutOffAfter)
			c.setStatus(func(l *link) { l.status, l.streamErr = Status{Connected: true, Server: endpoint.URL}, nil })
		})
		if c.running.Err() != nil {
			return
		}
		failed()
		c.link.mu.Lock()
		c.link.streamErr = err
		c.link.mu.Unlock()
		if failures%len(c.servers.all) != 0 {
			continue
		}
		if !c.link.connected.Load() {
			c.cutOff(err)
		}
		// Jitter spreads out a fleet whose streams all ended together.
		backoff := min(200*time.Millisecond<<min(failures/len(c.servers.all), 4), longestBackoff)
		if !sleep(c.running, backoff/4+rand.N(backoff*3/4)) {
			return
		}
	}
}

// stream follows one replica until that fails, calling alive at each sign of the store.
func (c *Client) stream(endpoint protocol.Endpoint, alive func()) error {
	ctx, cancel := context.WithCancelCause(c.running)
	defer cancel(nil)
	watchdog := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer watchdog.Stop()
	response, err := endpoint.Send(ctx, http.MethodGet, "/v1/watch", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// The first snapshot can be megabytes long.
	watchdog.Reset(2 * silenceLimit)
	return protocol.ReadStream(response.Body, func(frame protocol.Frame) {
		switch {
		case frame.View != nil:
			c.receiveView(*frame.View)
			return
		case frame.Snapshot != nil && frame.Snapshot.ReadOnly:
			// Its overrides hold, but nothing counts there. The watchdog moves on to the next replica.
			c.receiveSnapshot(frame.Snapshot)
			c.cutOff(errReadOnly)
			watchdog.Reset(silenceLimit)
			return
		case frame.Snapshot != nil:
			c.syncClock(frame.Snapshot.Now)
			// Connected first, or a half-open breaker would hand over to its local circuit.
			c.link.connected.Store(true)
			c.receiveSnapshot(frame.Snapshot)
		default:
			c.syncClock(frame.Heartbeat.Now)
		}
		watchdog.Reset(silenceLimit)
		alive()
	})
}
