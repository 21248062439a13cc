package ingest

import (
	"sync"
	"time"

	"github.com/breakerd/breakerd/internal/wire"
)

// Rough processor time, in Redis and the replica together, of each unit of work.
// Counting work rather than timing it keeps a slow network from slowing the pace.
const (
	requestCost = 120 * time.Microsecond
	pooledCost  = 20 * time.Microsecond
	entryCost   = 110 * time.Microsecond
	scriptCost  = 300 * time.Microsecond
	// budget is the share of one core that reports should take.
	budget = 0.45
	// At this many times the budget, clients may be waiting to be heard, and the work done understates what they want.
	saturation  = 1.5
	reviewEvery = 500 * time.Millisecond
	// Up to this many requests a second may each have a script to themselves. Each one more adds to the wait for company.
	promptRequests   = 100
	lingerPerRequest = 25 * time.Microsecond
)

// work is what some reports took: the requests, and those of them that waited for Redis;
// the entries that a pool took, and those that Redis did; and the scripts. clients is how many the replica has.
type work struct{ requests, waited, pooled, entries, scripts, clients int }

// pacer sets the time between a client's reports so that the work stays within budget.
type pacer struct {
	mu    sync.Mutex
	pace  time.Duration
	since time.Time
	work  time.Duration
	least time.Duration
	// These have come since then, and crowding is the linger that those before called for.
	requests, waited, clients int
	crowding                  time.Duration
}

// Pace is how long clients should leave between reports.
func (p *pacer) Pace() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.pace, p.least, wire.MinPace)
}

// SlowTo keeps the pace at least this slow, as it would be in a far larger fleet.
func (p *pacer) SlowTo(least time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.least = least
}

// linger is the least time between flushes: none until clients are being slowed, or are many.
// In an outage their asks and their counts of refusals come whatever the pace.
func (p *pacer) linger() time.Duration {
	slowed := (p.Pace() - wire.MinPace) / 10
	p.mu.Lock()
	defer p.mu.Unlock()
	return min(max(slowed, p.crowding), 50*time.Millisecond)
}

func (p *pacer) record(now time.Time, w work) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.work += time.Duration(w.requests)*requestCost + time.Duration(w.pooled)*pooledCost + time.Duration(w.entries)*entryCost + time.Duration(w.scripts)*scriptCost
	p.requests, p.waited, p.clients = p.requests+w.requests, p.waited+w.waited, max(p.clients, w.clients)
	// A new pace takes one pace to reach every client; judging sooner would overshoot.
	elapsed := now.Sub(p.since)
	if elapsed < max(reviewEvery, p.pace) {
		return
	}
	load := float64(p.work) / float64(elapsed) / budget
	pace := float64(max(p.pace, wire.MinPace)) * load
	if load > saturation {
		pace = max(pace, float64(p.clients)*float64(p.work)/float64(max(1, p.requests))/budget)
	}
	p.pace = min(max(time.Duration(pace), wire.MinPace), wire.MaxPace)
	p.crowding = time.Duration(float64(p.waited)/elapsed.Seconds()-promptRequests) * lingerPerRequest
	p.since, p.work, p.requests, p.waited, p.clients = now, 0, 0, 0, 0
}

// allowFor slows clients at once, so that those who are answered keep out of the way of the entries that still wait.
func (p *pacer) allowFor(backlog int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pace = max(p.pace, min(time.Duration(float64(time.Duration(backlog)*entryCost)/budget), wire.MaxPace))
}
