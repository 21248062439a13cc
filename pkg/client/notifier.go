package client

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

const (
	// mailboxSize is how far a listener may fall behind before it loses its oldest events.
	mailboxSize = 4096
	// changeLinesPerMinute bounds the log when many circuits change at once.
	changeLinesPerMinute = 100
	// drainPatience is how long Close waits for listeners and the logger.
	drainPatience = 100 * time.Millisecond
)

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
	if n := c.notifier; listener != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.listeners = append(n.listeners, &subscription{listener: listener})
	}
}

// notifier runs the application's code, listeners and logger, off the callers' goroutines.
// Only the logger's Enabled is asked in line.
type notifier struct {
	logger  *slog.Logger
	running sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	listeners []*subscription
	logbook   mailbox
	// lines counts the changes since the minute began, logged or not.
	minute time.Time
	lines  int
}

type subscription struct {
	mailbox
	listener func(Event)
}

// mailbox is a queue of work, with a goroutine only while it is not empty.
type mailbox struct {
	queue []func()
	busy  bool
}

func (n *notifier) announce(e Event, shadow bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.listeners {
		n.post(&s.mailbox, func() { s.listener(e) })
	}
	if time.Since(n.minute) >= time.Minute {
		n.minute, n.lines = time.Now(), 0
	}
	level := state.State(e.To).LogLevel()
	if !n.logger.Enabled(context.Background(), level) {
		return
	}
	if n.lines++; n.lines <= changeLinesPerMinute {
		n.write(level, "circuit "+string(e.To),
			slog.String("breaker", e.Name), slog.String("from", string(e.From)), slog.Bool("local", e.Local), slog.Bool("shadow", shadow))
	} else if n.lines == changeLinesPerMinute+1 {
		n.write(slog.LevelWarn, "many circuits are changing; the rest of this minute's changes are not logged")
	}
}

func (n *notifier) log(level slog.Level, message string, attrs ...slog.Attr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.write(level, message, attrs...)
}

func (n *notifier) write(level slog.Level, message string, attrs ...slog.Attr) {
	n.post(&n.logbook, func() { n.logger.LogAttrs(context.Background(), level, message, attrs...) })
}

func (n *notifier) post(m *mailbox, work func()) {
	if n.closed {
		return
	}
	m.queue = append(m.queue[max(0, len(m.queue)+1-mailboxSize):], work)
	if !m.busy {
		m.busy = true
		n.running.Go(func() { n.drain(m) })
	}
}

func (n *notifier) drain(m *mailbox) {
	for {
		n.mu.Lock()
		if m.busy = len(m.queue) > 0; !m.busy {
			m.queue = nil
			n.mu.Unlock()
			return
		}
		work := m.queue[0]
		m.queue = m.queue[1:]
		n.mu.Unlock()
		n.shield(m, work)
	}
}

func (n *notifier) shield(m *mailbox, work func()) {
	defer func() {
		if cause := recover(); cause != nil && m != &n.logbook {
			n.log(slog.LevelError, "an OnChange listener panicked", slog.String("panic", fmt.Sprint(cause)))
		}
	}()
	work()
}

func (n *notifier) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		n.running.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainPatience):
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.listeners {
		s.queue = nil
	}
}

// throttle lets one log line through a minute.
type throttle struct{ next atomic.Int64 }

func (t *throttle) pass(now int64) bool {
	next := t.next.Load()
	return now >= next && t.next.CompareAndSwap(next, now+time.Minute.Milliseconds())
}
