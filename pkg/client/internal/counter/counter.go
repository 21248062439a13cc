// Package counter counts one breaker's calls. Starting a call, ending it well and
// refusing it each take one atomic addition. The rest needs the breaker's lock.
//
// Calls that start at about the same time share a [Group]. That tells how many calls
// have run for too long, with no timer and no reading of the clock for each.
package counter

import (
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
	// sealed is set once no more calls may join, and retired once the counter no longer follows those that run.
	sealed  = 1 << 62
	retired = 1 << 63
)

// followFor is how long running calls are followed when nothing limits their length.
const followFor = 60_000

// Reasons is how many kinds of refusal are counted.
const Reasons = 6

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
	// hung is set if the calls that were running when the group was retired were counted as failures.
	hung bool
}

// Succeed counts a success. It reports false if the call must use [Group.End] instead.
func (g *Group) Succeed() bool { return g.word.Add(oneSuccess)&retired == 0 }

// End counts a call as over, under the lock. It reports whether the call has been counted as hung.
func (g *Group) End(number int64) (hung bool) {
	g.ended, g.lastEnded = g.ended+1, max(g.lastEnded, number)
	return g.hung
}

func (g *Group) running() int64 { return g.started - g.succeeded - g.ended }

// collect returns what the word has gained. The starts are frozen once the group is sealed.
func (g *Group) collect(word uint64) (gained state.Counts) {
	if g.sealedAt == 0 {
		gained.Started = int64(word/oneStart&countMask) - g.started
	}
	gained.Successes = int64(word&countMask) - g.succeeded
	g.started, g.succeeded = g.started+gained.Started, g.succeeded+gained.Successes
	return gained
}

// Counter is one breaker's counts. Start from [Counter.Init].
type Counter struct {
	Latency
	current atomic.Pointer[Group]

	// groups are those that may have calls running, oldest first. The last is current.
	groups []*Group
	// youngFrom is the position of the first group that is younger than every call that has ended.
	youngFrom int

	refused          [Reasons]atomic.Int64
	refusedCollected int64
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

// Refuse counts a refusal.
func (c *Counter) Refuse(reason int) { c.refused[reason].Add(1) }

// Refusals returns the refusals so far, by reason.
func (c *Counter) Refusals() (all [Reasons]int64) {
	for i := range all {
		all[i] = c.refused[i].Load()
	}
	return all
}

// Batch is what one group's calls have done since the last collection.
type Batch struct {
	state.Outcomes
	Ticket core.Ticket
}

// Seal starts a new group, unless the current one is unused and has this ticket. It appends the old group's counts.
func (c *Counter) Seal(batches []Batch, now int64, ticket core.Ticket) []Batch {
	g := c.current.Load()
	if g.word.Load() == 0 && g.Ticket == ticket {
		return batches
	}
	c.open(ticket)
	gained := g.collect(g.word.Or(sealed))
	g.sealedAt = now
	return appendBatch(batches, g, state.Outcomes{Counts: gained})
}

func appendBatch(batches []Batch, g *Group, o state.Outcomes) []Batch {
	if o == (state.Outcomes{}) {
		return batches
	}
	return append(batches, Batch{o, g.Ticket})
}

// Collect appends what has been counted without the lock. Calls that have run
// for limit, if it is not 0, are among them as failures.
func (c *Counter) Collect(batches []Batch, now, limit int64) []Batch {
	follow := limit
	if limit == 0 {
		follow = followFor
	}
	for i, g := range c.groups {
		var o state.Outcomes
		if g.sealedAt == 0 || now < g.sealedAt+follow {
			o.Counts = g.collect(g.word.Load())
		} else if o.Counts, g.hung = g.collect(g.word.Or(retired)), limit > 0; g.hung {
			o.Failures, o.Run = g.running(), g.running()
			g.End(g.started)
		}
		if g.succeeded+g.ended > 0 {
			c.youngFrom = max(c.youngFrom, i)
		}
		batches = appendBatch(batches, g, o)
	}
	c.dropFinished()

	var refused int64
	for _, n := range c.Refusals() {
		refused += n
	}
	o := state.Outcomes{Counts: state.Counts{Refused: refused - c.refusedCollected}}
	c.refusedCollected = refused
	return appendBatch(batches, c.current.Load(), o)
}

func (c *Counter) dropFinished() {
	position, youngFrom := 0, c.youngFrom
	c.groups = slices.DeleteFunc(c.groups, func(g *Group) bool {
		finished := g.sealedAt > 0 && (g.running() <= 0 || g.word.Load()&retired != 0)
		if finished && position < youngFrom {
			c.youngFrom--
		}
		position++
		return finished
	})
}

// Young returns how many running calls started after every call that has ended.
func (c *Counter) Young() (young int64) {
	for _, g := range c.groups[c.youngFrom:] {
		if finished := g.succeeded + g.ended; finished > 0 {
			// The successes are not numbered, but one of n calls is at least the nth.
			young = max(0, g.started-max(g.lastEnded, finished))
		} else {
			young += g.started
		}
	}
	return young
}

// NextHang returns when the oldest running call will have run for limit, or 0 if none will.
func (c *Counter) NextHang(limit int64) int64 {
	if oldest := c.groups[0]; limit > 0 && oldest.sealedAt > 0 {
		return oldest.sealedAt + limit
	}
	return 0
}
