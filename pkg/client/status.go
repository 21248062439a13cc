package client

import (
	"errors"
	"log/slog"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
	"github.com/breakerd/breakerd/pkg/client/internal/events"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

var errClosed = errors.New("breakerd: the client is closed")

// Status describes a client's link to the service.
type Status struct {
	// Connected is false while the client is disconnected, and before it first
	// connects. Breakers then run on their local circuits.
	Connected bool
	// Server is the replica that the client last heard from.
	Server string
	// Err says why the client is not connected, once that is known. While it is connected, Err
	// says why the latest report was not counted.
	Err error
}

// Status returns the state of the link.
func (c *Client) Status() Status {
	status := Status(c.link.Status())
	if trouble := c.reporter.trouble.Load(); trouble != nil && status.Connected {
		status.Err = *trouble
	}
	return status
}

// linkState is the link as the breakers' cores see it.
func (c *Client) linkState() core.Link {
	switch {
	case len(c.link.Servers) == 0:
		return core.NoService
	case c.starting.Err() == nil:
		return core.Starting
	case c.link.Connected():
		return core.Connected
	}
	return core.Disconnected
}

// endStartup ends the time in which calls wait for the first snapshot.
func (c *Client) endStartup() {
	c.startOnce.Do(func() {
		c.started()
		c.refreshAll()
	})
}

// linkChanged logs a change of the link, and has every breaker take it into account.
func (c *Client) linkChanged(before, after link.Status) {
	// A thaw is routine for a serverless function. It is logged only if the service then cannot be reached.
	lost := func(s link.Status) bool { return s.Err != nil && !errors.Is(s.Err, link.ErrThawed) }
	if lost(after) && !lost(before) {
		c.events.Log(slog.LevelWarn, "disconnected from breakerd; local circuits take over", slog.String("error", after.Err.Error()))
	} else if after.Connected && lost(before) {
		c.events.Log(slog.LevelInfo, "rejoined breakerd", slog.String("server", after.Server))
	}
	if after.Connected != before.Connected {
		c.refreshAll()
	}
	c.endStartup()
}

// State is the position of a circuit. It prints as closed, open or half_open.
type State string

// The three states.
const (
	Closed   = State(state.Closed)
	HalfOpen = State(state.HalfOpen)
	Open     = State(state.Open)
)

func (s State) String() string { return string(s) }

// Event is a change of the state that this process acts on.
type Event struct {
	Name     string
	From, To State
	// Local is set when the process's own circuit changed, not the fleet's.
	Local bool
}

// OnChange calls listener for each change of any of the client's breakers,
// in order, until Close. It runs on a goroutine of its own, so it can block or
// panic without affecting calls. One that falls thousands of events behind
// loses the oldest. A nil listener is ignored.
func (c *Client) OnChange(listener func(Event)) {
	if listener != nil {
		c.events.Listen(func(e events.Change) {
			listener(Event{Name: e.Name, From: State(e.From), To: State(e.To), Local: e.Local})
		})
	}
}
