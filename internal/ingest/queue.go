// Package ingest keeps the load on Redis flat as a fleet grows. It joins the
// reports of many clients into one script per breaker, pools those of healthy
// clients into one report, and tells clients how often to report.
// It also tells each breaker when a client that held it has left.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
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
	cancel  context.CancelFunc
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
	waiting []*submission
	queued  int
	// taken counts the submissions that have left waiting.
	taken  int64
	roster roster
	leaves []leave
}

// New returns a queue, which needs Run.
func New(s *store.Store) *Queue {
	return &Queue{store: s, wake: make(chan struct{}, 1), roster: newRoster()}
}

// Submit counts one client's reports, and returns a result for each. Those that a pool takes are answered at once, and counted soon.
// last is set if the client is leaving; its breakers are then told.
func (q *Queue) Submit(ctx context.Context, reports []state.Report, last *store.Departure) ([]store.Result, error) {
	results := make([]store.Result, len(reports))
	sub, err := q.enqueue(ctx, reports, results, last)
	if err != nil || sub == nil {
		return results, err
	}
	defer sub.cancel()
	select {
	case counted := <-sub.done:
		for i := range results {
			if results[i].View == nil {
				results[i], counted = counted[0], counted[1:]
			}
		}
		return results, nil
	case <-sub.ctx.Done():
		return nil, fmt.Errorf("%w: no answer within %s", store.ErrUnavailable, submitTimeout)
	}
}

// enqueue gives a result to each report that a pool takes, and queues the rest, if there are any.
func (q *Queue) enqueue(ctx context.Context, reports []state.Report, results []store.Result, last *store.Departure) (sub *submission, err error) {
	now, pace := time.Now(), q.Pace()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queued+len(reports) > maxQueued {
		return nil, ErrBusy
	}
	leaves := q.roster.enrol(now, reports, results, pace)
	var rest []state.Report
	for i := range reports {
		if results[i].View == nil {
			rest = append(rest, reports[i])
		}
	}
	q.record(now, work{requests: 1, pooled: len(reports) - len(rest), clients: len(q.roster.clients)})
	if len(rest) > 0 || last != nil {
		sub = &submission{reports: rest, done: make(chan []store.Result, 1)}
		sub.ctx, sub.cancel = context.WithTimeout(ctx, submitTimeout)
		q.waiting, q.queued = append(q.waiting, sub), q.queued+len(rest)
	}
	if last != nil {
		leaves = append(leaves, q.roster.leave(now, *last)...)
	}
	q.queueLeaves(leaves)
	if sub != nil || len(leaves) > 0 {
		q.signal()
	}
	return sub, nil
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
	var poolsDue <-chan time.Time
	for tidy := time.Tick(time.Minute); ; {
		select {
		case <-ctx.Done():
			q.emptyPools(context.WithoutCancel(ctx))
			return
		case <-tidy:
			q.mu.Lock()
			q.roster.tidy(time.Now())
			q.mu.Unlock()
			continue
		case <-q.wake:
		case <-poolsDue:
		}
		began := time.Now()
		backlog, pooling := q.flush(ctx)
		if backlog == 0 {
			time.Sleep(q.linger() - time.Since(began))
		}
		if poolsDue = nil; pooling {
			poolsDue = time.After(wire.MinPace / 2)
		}
	}
}

// emptyPools sends the pools' last counts, as of a time when all are due and their clients' votes have lapsed.
func (q *Queue) emptyPools(ctx context.Context) {
	q.mu.Lock()
	pools := q.roster.poolReports(time.Now().Add(renewHoldEvery), nil, q.Pace())
	q.mu.Unlock()
	if len(pools) > 0 {
		q.store.Report(ctx, pools, q.Pace())
	}
}

// flush sends the pools that are due and the oldest of what is queued. It returns how
// many reports it had to leave waiting, and whether any breaker is large enough to be pooled.
func (q *Queue) flush(ctx context.Context) (backlog int, pooling bool) {
	senders, reports, backlog := q.take()
	q.mu.Lock()
	pools := q.roster.poolReports(time.Now(), reports, q.Pace())
	q.mu.Unlock()
	// A leave that fails is not tried again: the client's place lapses by itself.
	reports = append(pools, reports...)
	results := q.store.Report(ctx, reports, q.Pace())
	q.mu.Lock()
	q.roster.settle(reports, results, q.store)
	pooling = len(q.roster.pooling) > 0
	q.mu.Unlock()

	scripts := map[*state.View]bool{}
	for _, result := range results {
		scripts[result.View] = true
	}
	q.record(time.Now(), work{waited: len(senders), entries: len(reports), scripts: len(scripts)})
	q.allowFor(backlog)
	results = results[len(pools):]
	for _, sub := range senders {
		sub.done <- results[:len(sub.reports)]
		results = results[len(sub.reports):]
	}
	return backlog, pooling
}

func (q *Queue) take() (senders []*submission, reports []state.Report, backlog int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(q.waiting) > 0 && len(reports) < reportsPerFlush; q.taken++ {
		sub := q.waiting[0]
		q.waiting[0] = nil // or its reports would be kept in memory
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
