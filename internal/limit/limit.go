// Package limit tells operators when a replica reaches one of its limits, which
// otherwise only the caller that was turned away would know.
package limit

import (
	"log/slog"
	"sync"
	"time"
)

// Name names a limit, by its flag if it has one.
type Name string

// The limits.
const (
	Breakers     Name = "max-breakers"
	Members      Name = "max-members"
	Streams      Name = "max-streams"
	Body         Name = "max-body"
	BodiesAtOnce Name = "bodies-at-once"
	ListsAtOnce  Name = "lists-at-once"
	ReportQueue  Name = "report-queue"
	Incidents    Name = "incidents-at-once"
)

// All lists the limits.
var All = []Name{Breakers, Members, Streams, Body, BodiesAtOnce, ListsAtOnce, ReportQueue, Incidents}

const logEvery = time.Minute

// Recorder counts each time a limit is reached, and logs each limit at most once
// a minute. It is safe for concurrent use, and a nil Recorder does nothing.
type Recorder struct {
	log *slog.Logger

	mu      sync.Mutex
	reached map[Name]int64
	logged  map[Name]time.Time
}

// NewRecorder returns a recorder that writes to log.
func NewRecorder(log *slog.Logger) *Recorder {
	return &Recorder{log: log, reached: map[Name]int64{}, logged: map[Name]time.Time{}}
}

// Reached records that a limit took effect. The detail says on what.
func (r *Recorder) Reached(name Name, detail string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reached[name]++
	if time.Since(r.logged[name]) >= logEvery {
		r.logged[name] = time.Now()
		r.log.Warn("a limit is reached", "limit", string(name), "detail", detail, "times", r.reached[name])
	}
}

// Count returns how often a limit has been reached.
func (r *Recorder) Count(name Name) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reached[name]
}
