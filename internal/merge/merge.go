// Package merge keeps the load on Redis flat as a fleet grows. It joins the
// reports of many clients into one script per breaker, and tells clients how
// often to report.
package merge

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

// Merger queues reports for one store. It is safe for concurrent use.
type Merger struct {
	store *store.Store
	wake  chan struct{}
	pacer

	mu     sync.Mutex
	queue  []*submission
	queued int
}

// New returns a merger, which needs Run.
func New(s *store.Store) *Merger { return &Merger{store: s, wake: make(chan struct{}, 1)} }

// Submit counts the entries and fills in each one's View or Err. After an
// error the caller must not touch them.
func (m *Merger) Submit(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	sub := &submission{ctx: ctx, entries: entries, done: make(chan struct{})}
	m.mu.Lock()
	if m.queued+len(entries) > maxQueued {
		m.mu.Unlock()
		return ErrBusy
	}
	m.queue, m.queued = append(m.queue, sub), m.queued+len(entries)
	m.mu.Unlock()
	select {
	case m.wake <- struct{}{}:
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
// merger idle goes at once; those that arrive meanwhile go together.
func (m *Merger) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		}
		began := time.Now()
		m.mu.Lock()
		queue := m.queue
		m.queue, m.queued = nil, 0
		m.mu.Unlock()
		m.flush(ctx, queue)
		time.Sleep(m.linger() - time.Since(began))
	}
}

func (m *Merger) flush(ctx context.Context, queue []*submission) {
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
	m.store.Report(ctx, batches...)
	m.record(time.Now(), len(queue), entries, len(batches))
	for _, sub := range queue {
		for i := range sub.entries {
			batch := byName[sub.entries[i].Name]
			sub.entries[i].View, sub.entries[i].Err = batch.View, batch.Err
		}
		close(sub.done)
	}
}
