package client

import (
	"context"
	"sync"
	"time"

	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

const (
	// awakeEvery is how often the client notes that the process is running.
	awakeEvery = time.Second
	// frozenAfter is the gap between two such notes that means that it was frozen for longer than a stream may be silent.
	frozenAfter = awakeEvery + link.SilenceLimit
)

// thaw notices that the process has been frozen, as a serverless function is between requests.
// Timers would notice too, but the first call after a thaw usually comes before they fire.
type thaw struct {
	mu      sync.Mutex
	awakeAt time.Time
	// reconnecting ends when the latest thaw has been followed by a snapshot, or by too long a wait for one.
	reconnecting context.Context
}

func (c *Client) watchForThaw() {
	for {
		c.noteAwake()
		if !link.Sleep(c.running, awakeEvery) {
			return
		}
	}
}

// noteAwake restarts the link after a thaw. Until that has an answer it returns a channel to wait on, and otherwise nil.
func (c *Client) noteAwake() <-chan struct{} {
	t := &c.thaw
	t.mu.Lock()
	defer t.mu.Unlock()
	last, now := t.awakeAt, time.Now()
	t.awakeAt = now
	// The monotonic clock stands still while a machine is suspended. The wall clock does not.
	if !last.IsZero() && max(now.Sub(last), now.Round(0).Sub(last)) > frozenAfter {
		var answered context.CancelFunc
		t.reconnecting, answered = context.WithTimeout(c.running, longestWait)
		if c.ownsTransport { // whatever lies between may have forgotten them
			c.link.Servers[0].HTTP.CloseIdleConnections()
		}
		c.link.Restart(answered)
	}
	if t.reconnecting == nil || t.reconnecting.Err() != nil {
		return nil
	}
	return t.reconnecting.Done()
}

// reconnecting returns a channel for a call to wait on after a thaw, so that it is not decided on a view from before the freeze.
func (c *Client) reconnecting() <-chan struct{} {
	if len(c.link.Servers) == 0 || c.running.Err() != nil {
		return nil
	}
	return c.noteAwake()
}
