// Package events runs the application's code, its listeners and its logger, on
// goroutines of their own. Whatever that code does, it cannot hold up or break a call.
package events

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
	// queueSize is how far a listener may fall behind before it loses its oldest events.
	queueSize = 4096
	// changeLinesPerMinute bounds the log when many circuits change at once.
	changeLinesPerMinute = 100
	// drainTimeout is how long Close waits for the listeners and the logger.
	drainTimeout = 100 * time.Millisecond
)

// Change is a change of the state that a process acts on.
type Change struct {
	Name          string
	From, To      state.State
	Local, Shadow bool
}

// Dispatcher is safe for concurrent use.
type Dispatcher struct {
	logger  *slog.Logger
	running sync.WaitGroup

	mu        sync.Mutex
	closed    bool
	listeners []*subscription
	logQueue  queue

	// lines counts the changes since the minute began. Only the log's goroutine uses these.
	minute time.Time
	lines  int
}

type subscription struct {
	queue
	listener func(Change)
}

// queue is work to be done in order. It has a goroutine only while it is not empty.
type queue struct {
	work []func()
	busy bool
}

// New returns a dispatcher that logs to logger.
func New(logger *slog.Logger) *Dispatcher { return &Dispatcher{logger: logger} }

// Listen adds a listener.
func (d *Dispatcher) Listen(listener func(Change)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.listeners = append(d.listeners, &subscription{listener: listener})
}

// Announce tells the listeners and the log of a change.
func (d *Dispatcher) Announce(change Change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.listeners {
		d.post(&s.queue, func() { s.listener(change) })
	}
	d.post(&d.logQueue, func() { d.logChange(change) })
}

func (d *Dispatcher) logChange(c Change) {
	ctx, level := context.Background(), c.To.LogLevel()
	if !d.logger.Enabled(ctx, level) {
		return
	}
	if time.Since(d.minute) >= time.Minute {
		d.minute, d.lines = time.Now(), 0
	}
	if d.lines++; d.lines <= changeLinesPerMinute {
		d.logger.LogAttrs(ctx, level, "circuit "+string(c.To),
			slog.String("breaker", c.Name), slog.String("from", string(c.From)), slog.Bool("local", c.Local), slog.Bool("shadow", c.Shadow))
	} else if d.lines == changeLinesPerMinute+1 {
		d.logger.Warn("many circuits are changing; the rest of this minute's changes are not logged")
	}
}

// Log writes a line.
func (d *Dispatcher) Log(level slog.Level, message string, attrs ...slog.Attr) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.post(&d.logQueue, func() { d.logger.LogAttrs(context.Background(), level, message, attrs...) })
}

func (d *Dispatcher) post(q *queue, work func()) {
	if d.closed {
		return
	}
	q.work = append(q.work[max(0, len(q.work)+1-queueSize):], work)
	if !q.busy {
		q.busy = true
		d.running.Go(func() { d.drain(q) })
	}
}

func (d *Dispatcher) drain(q *queue) {
	for {
		d.mu.Lock()
		if q.busy = len(q.work) > 0; !q.busy {
			q.work = nil
			d.mu.Unlock()
			return
		}
		work := q.work[0]
		q.work = q.work[1:]
		d.mu.Unlock()
		d.runAndRecover(q, work)
	}
}

func (d *Dispatcher) runAndRecover(q *queue, work func()) {
	defer func() {
		if cause := recover(); cause != nil && q != &d.logQueue {
			d.Log(slog.LevelError, "an OnChange listener panicked", slog.String("panic", fmt.Sprint(cause)))
		}
	}()
	work()
}

// Close waits briefly for what is queued, and drops the listeners' share of the rest.
func (d *Dispatcher) Close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		d.running.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.listeners {
		s.work = nil
	}
}

// OnceAMinute keeps a repeated line from flooding the log.
type OnceAMinute struct{ next atomic.Int64 }

// Due reports whether the line may be written at now, in milliseconds.
func (o *OnceAMinute) Due(now int64) bool {
	next := o.next.Load()
	return now >= next && o.next.CompareAndSwap(next, now+time.Minute.Milliseconds())
}
