// Package counter counts one breaker's calls. Starting a call, ending it well and
// refusing it each take one atomic addition. The rest needs the breaker's lock.
//
// Calls that start at about the same time share a [Group]. That tells how many calls
// have run for too long, with no timer and no reading of the clock for each.
package counter

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// The parts of a group's word.
const (
	oneSuccess = 1
	oneStart   = 1 << 31
	countMask  = 1<<31 - 1
	// sealed is set once no more calls may join, and overdue once its calls have run so long that each must end under the lock.
	sealed  = 1 << 62
	overdue = 1 << 63
)

// Group is the calls that started between two collections, under one ticket.
type Group struct {
	word atomic.Uint64
	// The padding keeps the busy word off the cache line of what calls only read.
	_      [56]byte
	Ticket core.Ticket

	sealedAt int64
	// started and succeeded have been collected from the word. ended counts the calls that ended under the lock.
	started, succeeded, ended int64
	// lastEnded is the highest number among the calls that ended under the lock.
	lastEnded int64
	// Stuck is set once the calls that still run are stuck, and Failed once they have been counted as failures.
	Stuck, Failed bool
}

// Succeed counts a success. It reports false if the call must use [Counter.End] instead.
func (g *Group) Succeed() bool { return g.word.Add(oneSuccess)&overdue == 0 }

func (g *Group) running() int64 { return g.started - g.succeeded - g.ended }

func (g *Group) isOverdue() bool { return g.Stuck || g.Failed }

// collect returns what the word has gained. The starts are frozen once the group is sealed, and the successes once it is overdue.
func (g *Group) collect(word uint64) core.Outcomes {
	gained := core.Outcomes{Ticket: g.Ticket}
	if g.sealedAt == 0 {
		gained.Started = int64(word/oneStart&countMask) - g.started
	}
	if !g.isOverdue() {
		gained.Successes = int64(word&countMask) - g.succeeded
	}
	g.started, g.succeeded = g.started+gained.Started, g.succeeded+gained.Successes
	return gained
}

// deadlines returns when the group's calls become stuck, and when they count as failures. Each is 0 if it is not to come.
func (g *Group) deadlines(limits *core.Limits) (stuckAt, failsAt int64) {
	if g.sealedAt > 0 && !g.Stuck {
		stuckAt = g.sealedAt + cmp.Or(limits.Stuck, state.UnlearnedStuck)
	}
	if g.sealedAt > 0 && !g.Failed && limits.Limit() > 0 {
		failsAt = g.sealedAt + limits.Limit()
	}
	return stuckAt, failsAt
}

// Counter is one breaker's counts. Start from [Counter.Init].
type Counter struct {
	Latency
	current atomic.Pointer[Group]

	// groups are those with calls that time can still affect, oldest first. The last is current.
	groups []*Group
	// justStartedFrom is the position of the newest group in which a call has ended.
	justStartedFrom int
	// overdue counts the running calls of the groups that are overdue, whether or not those are still in the list.
	overdue int64
	// hasLimit is set if running calls become failures at some time.
	hasLimit bool

	refused [len(state.Reasons)]atomic.Int64
}

// Init starts the first group.
func (c *Counter) Init() { c.open(core.Ticket{}) }

func (c *Counter) open(ticket core.Ticket) {
	g := &Group{Ticket: ticket}
	c.groups = append(c.groups, g)
	c.current.Store(g)
}

// Ticket is that of the calls that start now.
func (c *Counter) Ticket() core.Ticket { return c.current.Load().Ticket }

// Start counts a call, and returns its group and its number in it.
func (c *Counter) Start() (*Group, int64) {
	for {
		g := c.current.Load()
		if word := g.word.Add(oneStart); word&sealed == 0 {
			return g, int64(word / oneStart & countMask)
		}
	}
}

// End counts a call as over, under the lock.
func (c *Counter) End(g *Group, number int64) {
	g.ended, g.lastEnded = g.ended+1, max(g.lastEnded, number)
	if g.isOverdue() {
		c.overdue--
	} else {
		c.justStartedFrom = max(c.justStartedFrom, slices.Index(c.groups, g))
	}
}

// Refuse counts a refusal, whose reason has this position in [state.Reasons].
func (c *Counter) Refuse(reason int) { c.refused[reason].Add(1) }

// TakeRefusals returns the refusals for one reason since it was last called.
func (c *Counter) TakeRefusals(reason int) int64 {
	if c.refused[reason].Load() == 0 {
		return 0
	}
	return c.refused[reason].Swap(0)
}

// Seal starts a new group, unless the current one is unused and has this ticket. It appends the old group's counts.
func (c *Counter) Seal(batches []core.Outcomes, now int64, ticket core.Ticket) []core.Outcomes {
	g := c.current.Load()
	if g.word.Load() == 0 && g.Ticket == ticket {
		return batches
	}
	c.open(ticket)
	gained := g.collect(g.word.Or(sealed))
	g.sealedAt = now
	c.tidy()
	return appendBatch(batches, gained)
}

func appendBatch(batches []core.Outcomes, o core.Outcomes) []core.Outcomes {
	if o.Started+o.Successes+o.Failures+o.BecameStuck == 0 {
		return batches
	}
	return append(batches, o)
}

// Collect appends what has been counted without the lock, and then the calls that have become stuck or have run past their limit.
func (c *Counter) Collect(batches []core.Outcomes, now int64, limits *core.Limits) []core.Outcomes {
	for _, g := range c.groups {
		batches = appendBatch(batches, g.collect(g.word.Load()))
	}
	for _, g := range c.groups {
		stuckAt, failsAt := g.deadlines(limits)
		stuck, fails := stuckAt > 0 && now >= stuckAt, failsAt > 0 && now >= failsAt
		if !stuck && !fails {
			continue
		}
		o := g.collect(g.word.Or(overdue))
		if !g.isOverdue() {
			c.overdue += g.running()
		}
		if stuck {
			g.Stuck, o.BecameStuck, o.BeganBy = true, g.running(), g.sealedAt
		}
		if fails {
			g.Failed, o.Failures = true, g.running()
		}
		batches = appendBatch(batches, o)
	}
	c.hasLimit = limits.Limit() > 0
	c.tidy()
	return batches
}

// tidy drops the groups that nothing more can happen to, so that calls which never end cost no memory.
func (c *Counter) tidy() {
	for i, g := range c.groups {
		if g.succeeded > 0 {
			c.justStartedFrom = max(c.justStartedFrom, i)
		}
	}
	position, from := 0, c.justStartedFrom
	c.groups = slices.DeleteFunc(c.groups, func(g *Group) bool {
		over := g.sealedAt > 0 && g.running() <= 0 || g.Stuck && (g.Failed || !c.hasLimit)
		if over && position < from {
			c.justStartedFrom--
		}
		position++
		return over
	})
}

// Running counts the calls that are running, as of the last collection. One that has been counted as a failure is stuck.
func (c *Counter) Running() core.Running {
	r := core.Running{All: c.overdue, Stuck: c.overdue}
	for i, g := range c.groups {
		if g.isOverdue() {
			continue
		}
		if r.All += g.running(); i >= c.justStartedFrom {
			// The successes are not numbered, but one of n calls is at least the nth.
			r.JustStarted += max(0, g.started-max(g.lastEnded, g.succeeded+g.ended))
		}
	}
	return r
}

// NextOverdue returns when a running call next becomes stuck or runs past its limit, or 0 if none will.
func (c *Counter) NextOverdue(limits *core.Limits) (next int64) {
	for _, g := range c.groups {
		stuckAt, failsAt := g.deadlines(limits)
		if next = core.Earliest(0, next, stuckAt, failsAt); !g.isOverdue() {
			break
		}
	}
	return next
}
