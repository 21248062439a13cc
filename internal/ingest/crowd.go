package ingest

import (
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// poolFrom is how many of a replica's clients must hold a breaker before they are pooled. Fewer cost Redis little.
	poolFrom = 64
	// maxPools bounds the different policies in code that are pooled for one breaker.
	maxPools = 4
	// ownReportEvery keeps a client that is only being refused known to Redis.
	ownReportEvery = time.Minute

	// A healthy vote lapses by the rule of scripts/lua/lib/members.lua, which does not see a pool's clients.
	gapsToLapse = 4
	gapMemory   = 0.85
	longestVote = 20 * time.Second
)

// crowd is the clients that hold one breaker through this replica.
type crowd struct {
	size int
	// view is from the latest script, and is nil until there are enough clients to pool.
	view *state.View
	// tolerance is the percentage of its calls that a healthy client may have failed or slow.
	tolerance int64
	pools     map[state.Layer]*pool
}

// place is one client's hold on one breaker. Redis knows it through a pool, or as a member of its own since ownAt.
type place struct {
	crowd      *crowd
	reportedAt time.Time
	pool       *pool
	ownAt      time.Time
	// These number its latest report that went to a pool, and its latest that did not.
	pooledSequence, ownSequence int64
	// share is the part of its reports that come here. A balancer may put it in a pool on each replica, where it counts for that much.
	share float64

	calledAt, voteUntil  time.Time
	gap                  time.Duration
	running, justStarted int64
	locallyOpen          bool
}

// learn takes the view that a script returned, given the config file's policy.
func (c *crowd) learn(view state.View, file state.Layer) {
	policy := state.Resolve(view.Declared, file, view.Live)
	c.view, c.tolerance = &view, min(policy[state.FailurePercent], policy[state.SlowPercent])/2
}

// isRoutine says that an entry is up to date, and has nothing for which Redis must know who sent it.
func (c *crowd) isRoutine(r *state.Report) bool {
	if c.view == nil || c.size < poolFrom {
		return false
	}
	upToDate := r.Version == c.view.Version && r.Generation == c.view.Generation || r.Generation == "" && c.view.Plain
	return upToDate && r.Stream > 0 && r.Policy != nil && len(r.Wants) == 0 && r.OwnPerSecond == 0 && r.Shadowed == state.Shadowed{} &&
		r.Run+r.Late.Failures+r.RetryAfter+r.Stuck+r.Unused+r.Kinds.Throttled() == 0
}

// isHealthy is for a routine entry. A limited breaker's members each get advice of their own.
func (c *crowd) isHealthy(r *state.Report) bool {
	return c.view.State == state.Closed && c.view.Policy.MaxCost == 0 && !r.LocallyOpen && (r.Failures+r.Slow)*100 <= c.tolerance*r.Successes
}

// onlyRefuses is for a routine entry. In an outage nearly all do, and they change nothing about their members.
func (p *place) onlyRefuses(r *state.Report) bool {
	return p.crowd.view.State != state.Closed && r.Refused > 0 && r.LocallyOpen == p.locallyOpen &&
		r.Started+r.Successes+r.Failures+r.Ignored+r.Late.Successes+r.Running+p.running == 0
}

func (c *crowd) poolFor(r *state.Report) *pool {
	if c.pools[*r.Policy] == nil && len(c.pools) < maxPools {
		if c.pools == nil {
			c.pools = map[state.Layer]*pool{}
		}
		c.pools[*r.Policy] = newPool(*r.Policy, r.Instance)
	}
	return c.pools[*r.Policy]
}

// absorb adds an entry to a pool if it can, and otherwise readies it to go to Redis.
func (p *place) absorb(now time.Time, r *state.Report, pace time.Duration) (absorbed bool) {
	if r.Sequence <= p.pooledSequence { // a resend
		return true
	}
	var to *pool
	healthy := false
	if r.Sequence > p.ownSequence && p.crowd.isRoutine(r) {
		if healthy = p.crowd.isHealthy(r); healthy || p.onlyRefuses(r) {
			to = p.crowd.poolFor(r)
		}
	}
	isMember := !p.ownAt.IsZero()
	// Only Redis knows whether a member's earlier trouble is behind it.
	absorbed = to != nil && to.accepts(p.crowd.view.Generation) && (!isMember || !healthy && now.Sub(p.ownAt) < ownReportEvery)
	p.note(now, r, pace)
	if !absorbed {
		r.Pool = state.Pool{Leaves: p.pool != nil, Joins: healthy && to != nil}
		p.moveTo(nil)
		p.ownAt, p.ownSequence = now, max(p.ownSequence, r.Sequence)
		return false
	}
	if p.pooledSequence = r.Sequence; !isMember {
		p.moveTo(to)
	}
	to.add(p.crowd.view.Generation, &r.Entry)
	return true
}

// note keeps what a pool must know to vote for the client.
func (p *place) note(now time.Time, r *state.Report, pace time.Duration) {
	p.running, p.justStarted, p.locallyOpen = r.Running, r.JustStarted, r.LocallyOpen
	if p.calledAt.IsZero() {
		p.gap = longestVote
	}
	if r.Started+r.Successes+r.Failures+r.Ignored+r.Refused > 0 {
		if !p.calledAt.IsZero() {
			p.gap = max(now.Sub(p.calledAt), time.Duration(gapMemory*float64(p.gap)))
		}
		p.calledAt = now
	}
	if !r.Idle {
		p.voteUntil = now.Add(min(longestVote, max(gapsToLapse*p.gap, time.Second+2*pace)))
	}
}

// settle takes Redis's answer to an entry that went to it.
func (p *place) settle(r *state.Report, result store.Result) {
	if !result.Pooled || r.Sequence != p.ownSequence {
		return
	}
	if to := p.crowd.poolFor(r); to != nil {
		p.ownAt = time.Time{}
		p.moveTo(to)
	}
}

func (p *place) moveTo(to *pool) {
	if p.pool == to {
		return
	}
	if p.pool != nil {
		delete(p.pool.clients, p)
	}
	if p.pool = to; to != nil {
		to.clients[p] = struct{}{}
	}
}
