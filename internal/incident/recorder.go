// Package incident follows each breaker that loses calls, from the first until it has been quiet for a window.
//
// Every replica names the breakers on which its own scripts saw something suspicious. One replica at a time looks
// at those, and keeps the incidents in progress in the store, so that another can carry on. Counts come from
// the breakers' series, so a change of replica loses none. Incidents that have ended move to a log.
package incident

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/lease"
	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/timelog"
)

const (
	// maxOngoing bounds the incidents in progress, and maxEnded those that are kept for lifetime.
	maxOngoing = 1000
	maxEnded   = 5000
	lifetime   = 30 * 24 * time.Hour

	// storedName names both the lease and the log.
	storedName = "incidents"
	lookEvery  = time.Second
	// maxSuspects bounds the breakers that one look takes on, and those that it keeps an eye on.
	maxSuspects = 5000
	// maxWholeReads keeps one look short when many breakers open together. The rest wait for the next.
	maxWholeReads = 200
	// linger is how long an incident that has ended stays among the recent, for those who follow them.
	linger = 60_000
)

// Recorder is one replica's part in recording incidents.
type Recorder struct {
	limits *limit.Recorder

	mu       sync.Mutex
	suspects map[string]bool

	losing atomic.Pointer[losing]
	// lookedAt is when this replica last finished a look, and belongs to Run.
	lookedAt int64
}

// losing holds the breakers that are losing calls, each with the start of its incident, or 0 if it has none.
type losing = map[string]int64

// recording's state is the recent incidents.
type recording = lease.Lease[[]*Record, losing]

// StartOf returns when a breaker's incident began, if one was in progress a moment ago.
func (r *Recorder) StartOf(name string) (start time.Time, ongoing bool) {
	if all := r.losing.Load(); all != nil && (*all)[name] > 0 {
		return state.Time((*all)[name]), true
	}
	return start, false
}

// NewRecorder returns a recorder that tells limits when there are too many incidents.
func NewRecorder(limits *limit.Recorder) *Recorder {
	return &Recorder{limits: limits, suspects: map[string]bool{}}
}

// Observe takes note of what one script did.
func (r *Recorder) Observe(effect store.Effect) {
	c := effect.Counted
	if c.Failures+c.Refused+effect.Labels.Shadowed.Failures+effect.Stuck > 0 || len(effect.Events) > 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.suspects[effect.Name] = true
	}
}

// Run records incidents until the context ends.
func (r *Recorder) Run(ctx context.Context, s *store.Store) {
	job := lease.New[[]*Record, losing](s, storedName)
	defer job.Leave(ctx)
	for tick := time.Tick(lookEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			_ = r.runOnce(ctx, s, job) // the mirror logs a store that fails, and the next look catches up
		}
	}
}

func (r *Recorder) runOnce(ctx context.Context, s *store.Store, job *recording) error {
	if err := r.passOnSuspects(ctx, s); err != nil {
		return err
	}
	defer func() { r.losing.Store(new(job.Status)) }()
	if held, err := job.Hold(ctx); !held {
		return err
	}
	if err := r.look(ctx, s, job); err != nil {
		return err
	}
	defer func() { r.lookedAt = s.Now() }()
	// An end is saved before it is archived, so that no other replica can archive another version of it.
	if err := job.Save(ctx); err != nil {
		return err
	}
	return archive(ctx, s, job)
}

func (r *Recorder) passOnSuspects(ctx context.Context, s *store.Store) error {
	r.mu.Lock()
	suspects := r.suspects
	r.suspects = map[string]bool{}
	r.mu.Unlock()
	err := addSuspects(ctx, s, slices.Collect(maps.Keys(suspects)))
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		maps.Copy(r.suspects, suspects)
	}
	return err
}

func (r *Recorder) look(ctx context.Context, s *store.Store, job *recording) error {
	names, err := takeSuspects(ctx, s, maxSuspects)
	if err != nil {
		return err
	}
	ongoing, over, now := map[string]*Record{}, map[string]*Record{}, s.Now()
	for _, record := range job.State {
		if record.EndedAt != nil {
			over[record.Breaker] = record
		} else if ongoing[record.Breaker] = record; record.ResumedAt == 0 && r.lookedAt < now-longestPause {
			record.ResumedAt = now
		}
	}
	names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(job.Status)), maps.Keys(ongoing))
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	missing, watched, reads := maps.Clone(ongoing), losing{}, 0
	err = s.Glance(ctx, names, func(b *store.Breaker) {
		delete(missing, b.Name)
		c, record := health.Judge(b), ongoing[b.Name]
		if b.State == state.Closed && c.Health.Losing() && len(watched) < maxSuspects {
			watched[b.Name] = 0
		}
		if record == nil && c.Health.Losing() {
			if record = begin(b, s.Namespace(), over[b.Name]); record != nil && len(ongoing) == maxOngoing {
				r.limits.Reached(limit.Incidents, fmt.Sprintf("%s is losing calls and has no incident: %d are in progress", b.Name, maxOngoing))
				return
			} else if record != nil {
				ongoing[b.Name], job.State = record, append(job.State, record)
			}
		}
		if record == nil {
			return
		}
		if reads < maxWholeReads && record.wantsWhole(b, c) {
			reads++
			if whole, err := s.Get(ctx, b.Name); err == nil {
				b = whole
			}
		}
		if record.follow(b); record.Losing {
			watched[b.Name] = record.StartedAt.UnixMilli()
		}
		record.endIfQuiet(now)
	})
	unread, err := store.Skipped(err)
	if err != nil {
		return err
	}
	for _, name := range unread {
		delete(missing, name)
		if start, was := job.Status[name]; was {
			watched[name] = start
		}
	}
	job.Status = watched
	for _, record := range missing {
		if err := followMissing(ctx, s, record); err != nil {
			return err
		}
	}
	return nil
}

// followMissing is for an incident whose breaker was deleted or lost. A client that still fails soon makes it anew.
func followMissing(ctx context.Context, s *store.Store, record *Record) error {
	remains, err := s.Remains(ctx, record.Breaker)
	if err != nil {
		return err
	}
	record.noteEvents(remains)
	record.Losing, record.Quiet = false, min(record.Quiet, health.Window(remains))
	record.endIfQuiet(s.Now())
	return nil
}

func ended(s *store.Store) timelog.Log { return timelog.New(s, storedName, maxEnded, lifetime) }

func archive(ctx context.Context, s *store.Store, job *recording) error {
	now, texts := s.Now(), map[string]int64{}
	for _, record := range job.State {
		if record.EndedAt != nil && record.Archived == 0 {
			texts[encodeEnded(record.Incident)] = record.StartedAt.UnixMilli()
		}
	}
	if err := ended(s).Add(ctx, texts); err != nil {
		return err
	}
	for _, record := range job.State {
		if record.EndedAt != nil && record.Archived == 0 {
			record.Archived = now
		}
	}
	job.State = slices.DeleteFunc(job.State, func(record *Record) bool { return record.Archived > 0 && now > record.Archived+linger })
	return job.Save(ctx)
}

// Losing returns the breakers that were losing calls a moment ago. It has all of those that are closed.
func Losing(ctx context.Context, s *store.Store) ([]string, error) {
	all, err := lease.ReadStatus[losing](ctx, s, storedName)
	return slices.Collect(maps.Keys(all)), err
}
