// Package ingest keeps the load on Redis flat as a fleet grows. It joins the
// reports of many clients into one script per breaker, and tells clients how
// often to report.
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
	// maxQueued bounds the entries that wait for the store.
	maxQueued = 50_000
	// patience is how long a report waits before its sender is told to try again.
	patience = 1500 * time.Millisecond
)

// ErrBusy says that reports come faster than the store takes them.
var ErrBusy = errors.New("too many reports are waiting for the store")

// Entry is one client's report on one breaker, and afterwards what came of it.
type Entry struct {
	Name   string
	Report store.Report

	View state.View
	Err  error
}

type submission struct {
	ctx     context.Context
	entries []Entry
	done    chan struct{}
}

// Queue queues reports for one store. It is safe for concurrent use.
type Queue struct {
	store *store.Store
	wake  chan struct{}
	pacer

	mu     sync.Mutex
	queue  []*submission
	queued int
}

// New returns a queue, which needs Run.
func New(s *store.Store) *Queue { return &Queue{store: s, wake: make(chan struct{}, 1)} }

// Submit counts the entries and fills in each one's View or Err. After an
// error the caller must not touch them.
func (q *Queue) Submit(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	sub := &submission{ctx: ctx, entries: entries, done: make(chan struct{})}
	q.mu.Lock()
	if q.queued+len(entries) > maxQueued {
		q.mu.Unlock()
		return ErrBusy
	}
	q.queue, q.queued = append(q.queue, sub), q.queued+len(entries)
	q.mu.Unlock()
	select {
	case q.wake <- struct{}{}:
	default:
	}
	select {
	case <-sub.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: no answer within %s", store.ErrUnavailable, patience)
	}
}

// Run sends what is queued until the context ends. A report that finds the
// queue idle goes at once; those that arrive meanwhile go together.
func (q *Queue) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.wake:
		}
		began := time.Now()
		q.mu.Lock()
		queue := q.queue
		q.queue, q.queued = nil, 0
		q.mu.Unlock()
		q.flush(ctx, queue)
		time.Sleep(q.linger() - time.Since(began))
	}
}

func (q *Queue) flush(ctx context.Context, queue []*submission) {
	queue = slices.DeleteFunc(queue, func(sub *submission) bool { return sub.ctx.Err() != nil })
	byName := map[string]*store.Batch{}
	var batches []*store.Batch
	entries := 0
	for _, sub := range queue {
		for _, entry := range sub.entries {
			batch := byName[entry.Name]
			if batch == nil {
				batch = &store.Batch{Name: entry.Name}
				byName[entry.Name], batches = batch, append(batches, batch)
			}
			batch.Reports = append(batch.Reports, entry.Report)
			entries++
		}
	}
	q.store.Report(ctx, batches...)
	q.record(time.Now(), len(queue), entries, len(batches))
	for _, sub := range queue {
		for i := range sub.entries {
			batch := byName[sub.entries[i].Name]
			sub.entries[i].View, sub.entries[i].Err = batch.View, batch.Err
		}
		close(sub.done)
	}
}
