package ingest

import (
	"math"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// A pool is reported this often while any of its clients has a vote, and while none has. scripts/lua/lib/members.lua relies on both.
	renewVotesEvery = time.Second
	renewHoldEvery  = time.Minute
	// resendFor is how long a pool's report is worth sending again.
	resendFor = wire.LateAfter
)

// pool adds up what a breaker's healthy clients report, so that Redis hears one report for them all. They have the same policy in code.
type pool struct {
	caller  state.Caller
	policy  state.Layer
	clients map[*place]struct{}
	// counts have yet to be sent.
	counts    state.Entry
	hasCounts bool
	// sent is the latest report, made at sentAt. It is sent again until it is answered.
	sent       state.Report
	sentAt     time.Time
	unanswered bool
}

func newPool(policy state.Layer, instance string) *pool {
	return &pool{caller: state.Caller{Client: store.NewID(), Instance: instance, Stream: 1}, policy: policy, clients: map[*place]struct{}{}}
}

// accepts says whether counts of a generation can be added to those that wait.
func (p *pool) accepts(generation string) bool {
	return !p.hasCounts || p.counts.Generation == generation
}

func (p *pool) add(generation string, e *state.Entry) {
	c := &p.counts
	c.Generation, p.hasCounts = generation, true
	c.Started, c.Successes, c.Failures = c.Started+e.Started, c.Successes+e.Successes, c.Failures+e.Failures
	c.Slow, c.Ignored, c.Refused = c.Slow+e.Slow, c.Ignored+e.Ignored, c.Refused+e.Refused
	c.Late.Successes += e.Late.Successes
	c.Kinds.Merge(e.Kinds)
	c.Latency, c.Refusals = addCounts(c.Latency, e.Latency), addCounts(c.Refusals, e.Refusals)
}

func addCounts[Counts ~map[Key]int64, Key comparable](sum, more Counts) Counts {
	if sum == nil && len(more) > 0 {
		sum = Counts{}
	}
	for key, count := range more {
		sum[key] += count
	}
	return sum
}

// isDue says whether the pool should be reported, though nothing else of its breaker is.
func (p *pool) isDue(now time.Time, pace time.Duration) bool {
	age := now.Sub(p.sentAt)
	return p.hasCounts && age >= max(wire.MinPace, pace/8) || age >= renewHoldEvery ||
		age >= renewVotesEvery && (p.unanswered || p.sent.Pool.Voters > 0 || len(p.clients) == 0)
}

// isSpent says that the pool has no clients, and that Redis knows so.
func (p *pool) isSpent() bool {
	return len(p.clients) == 0 && !p.hasCounts && !p.unanswered && p.sent.Pool.Clients == 0
}

// report empties the counts into a report, unless the last one must go again.
func (p *pool) report(now time.Time, view *state.View) state.Report {
	if p.unanswered && now.Sub(p.sentAt) < resendFor {
		return p.sent
	}
	var clients, voters, running, justStarted float64
	for client := range p.clients {
		if clients += client.share; now.Before(client.voteUntil) {
			voters += client.share
			running, justStarted = running+client.share*float64(client.running), justStarted+client.share*float64(client.justStarted)
		}
	}
	whole := func(sum float64) int64 { return int64(math.Round(sum)) }
	r := state.Report{Entry: p.counts, Caller: p.caller, Sequence: p.sent.Sequence + 1}
	r.Pool, r.Running, r.JustStarted = state.Pool{Is: true, Clients: whole(clients), Voters: whole(voters)}, whole(running), whole(justStarted)
	if !p.hasCounts {
		r.Generation = view.Generation
	}
	r.Name, r.Policy, r.Idle = view.Name, &p.policy, r.Pool.Voters == 0
	p.counts, p.hasCounts, p.sent, p.sentAt, p.unanswered = state.Entry{}, false, r, now, true
	return r
}
