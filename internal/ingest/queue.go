// Package ingest keeps the load on Redis flat as a fleet grows. It joins the
// reports of many clients into one script per breaker, and tells clients how
// often to report. It also tells each breaker when a client that held it has left.
package ingest

import (
	"context"
	"errors"
	"fmt"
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
	// reportsPerFlush keeps a burst from outlasting the store's timeout, and so failing whole and being sent again whole.
	// Its senders are also answered in turn, which spreads their next reports.
	reportsPerFlush = 500
	// leavesPerFlush keeps a client that held thousands of breakers from holding up the others' reports.
	leavesPerFlush = 200
)

// ErrBusy says that reports come faster than the store takes them.
var ErrBusy = errors.New("too many reports are waiting for the store")

type submission struct {
	ctx     context.Context
	reports []state.Report
	done    chan []store.Result
}

// leave tells a breaker of a client that has left. It waits for the submissions that came before it, which number after.
type leave struct {
	state.Report
	after int64
}

// Queue holds reports for one store. It is safe for concurrent use.
type Queue struct {
	store *store.Store
	wake  chan struct{}
	pacer

	mu      sync.Mutex
	waiting []submission
	queued  int
	// taken counts the submissions that have left waiting.
	taken  int64
	roster roster
	leaves []leave
}

// New returns a queue, which needs Run.
func New(s *store.Store) *Queue {
	return &Queue{store: s, wake: make(chan struct{}, 1), roster: roster{clients: map[string]*rosterEntry{}}}
}

// Submit counts one client's reports, and returns a result for each.
// last is set if the client is leaving; its breakers have then been told.
func (q *Queue) Submit(ctx context.Context, reports []state.Report, last *store.Departure) ([]store.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, submitTimeout)
	defer cancel()
	done := make(chan []store.Result, 1)
	q.mu.Lock()
	if q.queued+len(reports) > maxQueued {
		q.mu.Unlock()
		return nil, ErrBusy
	}
	q.waiting, q.queued = append(q.waiting, submission{ctx, reports, done}), q.queued+len(reports)
	q.queueLeaves(q.roster.enrol(time.Now(), reports))
	if last != nil {
		q.queueLeaves(q.roster.leave(time.Now(), *last))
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
	q.queueLeaves(q.roster.leave(time.Now(), d))
	q.mu.Unlock()
	q.signal()
}

func (q *Queue) queueLeaves(reports []state.Report) {
	for _, report := range reports {
		q.leaves = append(q.leaves, leave{report, q.taken + int64(len(q.waiting))})
	}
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
			if backlog := q.flush(ctx); backlog == 0 {
				time.Sleep(q.linger() - time.Since(began))
			}
		}
	}
}

// flush sends the oldest of what is queued, and returns how many reports it had to leave waiting.
func (q *Queue) flush(ctx context.Context) (backlog int) {
	senders, reports, backlog := q.take()
	// A leave that fails is not tried again: the client's place lapses by itself.
	results := q.store.Report(ctx, reports, q.Pace())
	scripts := map[*state.View]bool{}
	for _, result := range results {
		scripts[result.View] = true
	}
	q.record(time.Now(), len(senders), len(reports), len(scripts))
	q.allowFor(backlog)
	for _, sub := range senders {
		sub.done <- results[:len(sub.reports)]
		results = results[len(sub.reports):]
	}
	return backlog
}

func (q *Queue) take() (senders []submission, reports []state.Report, backlog int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(q.waiting) > 0 && len(reports) < reportsPerFlush; q.taken++ {
		sub := q.waiting[0]
		q.waiting[0] = submission{} // or its reports would be kept in memory
		q.waiting, q.queued = q.waiting[1:], q.queued-len(sub.reports)
		if sub.ctx.Err() == nil {
			senders, reports = append(senders, sub), append(reports, sub.reports...)
		}
	}
	for n := 0; n < leavesPerFlush && len(q.leaves) > 0 && q.leaves[0].after <= q.taken; n++ {
		reports, q.leaves = append(reports, q.leaves[0].Report), q.leaves[1:]
	}
	if len(q.waiting)+len(q.leaves) > 0 {
		q.signal()
	} else {
		q.waiting, q.leaves = nil, nil
	}
	return senders, reports, q.queued
}
