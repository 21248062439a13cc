// Package ingest keeps the load on Redis flat as a fleet grows. It joins the
// reports of many clients into one script per breaker, and tells clients how
// often to report. It also tells each breaker when a client that held it has left.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// maxQueued bounds the reports that wait for the store.
	maxQueued = 50_000
	// submitTimeout is how long reports wait before their sender is told to try again.
	submitTimeout = 1500 * time.Millisecond
	// leavesPerFlush keeps a client that held thousands of breakers from holding up the others' reports.
	leavesPerFlush = 200
)

// ErrBusy says that reports come faster than the store takes them.
var ErrBusy = errors.New("too many reports are waiting for the store")

type submission struct {
	ctx     context.Context
	reports []state.Report
	done    chan map[string]store.Result
}

// Queue holds reports for one store. It is safe for concurrent use.
type Queue struct {
	store *store.Store
	wake  chan struct{}
	pacer

	mu      sync.Mutex
	waiting []submission
	queued  int
	roster  roster
	// leaves tell breakers of clients that have left. They are sent after the reports that came before them.
	leaves []state.Report
}

// New returns a queue, which needs Run.
func New(s *store.Store) *Queue {
	return &Queue{store: s, wake: make(chan struct{}, 1), roster: roster{clients: map[string]*rosterEntry{}}}
}

// Submit counts one client's reports, and returns the results, by breaker, for those and maybe others.
// last is set if the client is leaving; its breakers have then been told.
func (q *Queue) Submit(ctx context.Context, reports []state.Report, last *store.Departure) (map[string]store.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	done := make(chan map[string]store.Result, 1)
	q.mu.Lock()
	if q.queued+len(reports) > maxQueued {
		q.mu.Unlock()
		return nil, ErrBusy
	}
	q.waiting, q.queued = append(q.waiting, submission{ctx, q.roster.enrol(time.Now(), reports), done}), q.queued+len(reports)
	if last != nil {
		q.leaves = append(q.leaves, q.roster.leave(time.Now(), *last)...)
	}
	q.mu.Unlock()
	q.signal()
	select {
	case results := <-done:
		return results, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: no answer within %s", store.ErrUnavailable, submitTimeout)
	}
}

// Depart tells the breakers on which a client reported through this replica that it has left.
func (q *Queue) Depart(d store.Departure) {
	q.mu.Lock()
	q.leaves = append(q.leaves, q.roster.leave(time.Now(), d)...)
	q.mu.Unlock()
	q.signal()
}

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Run sends what is queued until the context ends. A report that finds the
// queue idle goes at once; those that arrive meanwhile go together.
func (q *Queue) Run(ctx context.Context) {
	for tidy := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			return
		case <-tidy:
			q.mu.Lock()
			q.roster.tidy(time.Now())
			q.mu.Unlock()
		case <-q.wake:
			began := time.Now()
			q.flush(ctx)
			time.Sleep(q.linger() - time.Since(began))
		}
	}
}

func (q *Queue) flush(ctx context.Context) {
	q.mu.Lock()
	waiting, leaves := q.waiting, q.leaves[:min(len(q.leaves), leavesPerFlush)]
	q.waiting, q.queued = nil, 0
	if q.leaves = q.leaves[len(leaves):]; len(q.leaves) > 0 {
		q.signal()
	} else {
		q.leaves = nil
	}
	q.mu.Unlock()

	waiting = slices.DeleteFunc(waiting, func(sub submission) bool { return sub.ctx.Err() != nil })
	var reports []state.Report
	for _, sub := range waiting {
		reports = append(reports, sub.reports...)
	}
	// A leave that fails is not tried again: the client's place lapses by itself.
	results := q.store.Report(ctx, append(reports, leaves...))
	q.record(time.Now(), len(waiting), len(reports)+len(leaves), len(results))
	for _, sub := range waiting {
		sub.done <- results
	}
}
