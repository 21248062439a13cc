package core

import (
	"math/rand/v2"

	"github.com/breakerd/breakerd/internal/state"
)

const (
	windowBuckets = 10
	// stuckToOpen is how many calls must become stuck, with no success meanwhile, to open the circuit.
	stuckToOpen = 12
)

// circuit is the local circuit, over this process's own calls.
type circuit struct {
	state state.State
	// moves counts the changes of state.
	moves int64

	window [windowBuckets]tally
	// run counts the failures since the last success, and stuckRun the calls that began after it and became stuck.
	run, runSince, stuckRun int64
	succeededAt             int64
	// slowIsUsual is set while the latest success is that of a stuck call.
	slowIsUsual bool

	// cooldown is the latest one, before jitter. askedToWait is when the latest Retry-After ends.
	cooldown, cooldownEnds, askedToWait int64
	openedByStuck, probeOut             bool
}

// tally counts the calls that finished in one bucket of the window.
type tally struct{ start, finished, failures, slow int64 }

// move is the only function that changes the state.
func (c *circuit) move(to state.State) {
	if to == state.Closed {
		*c = circuit{moves: c.moves, succeededAt: c.succeededAt, slowIsUsual: c.slowIsUsual}
	}
	c.state, c.probeOut, c.cooldownEnds = to, false, 0
	c.moves++
}

func (c *circuit) advance(now int64) {
	if c.state == state.HalfOpen && now < c.askedToWait {
		c.move(state.Open)
	}
	if c.state != state.Open {
		return
	}
	if c.cooldownEnds = max(c.cooldownEnds, c.askedToWait); now >= c.cooldownEnds {
		c.move(state.HalfOpen)
	}
}

// count takes outcomes. pending is how many running calls have had the time to finish.
func (c *circuit) count(now int64, s state.LocalCircuit, o Outcomes, pending int64) {
	if o.RetryAfter > 0 {
		c.askedToWait = max(c.askedToWait, now+min(o.RetryAfter, s.MaxCooldown))
	}
	if o.Successes > 0 {
		c.succeededAt, c.slowIsUsual, c.stuckRun = now, o.WasStuck, 0
	}
	switch {
	case o.Successes > 0 && o.WasStuck && c.openedByStuck:
		c.move(state.Closed)
	case o.Ticket.Local != c.moves:
	case c.state == state.Closed:
		c.countWhileClosed(now, s, o, pending)
	case !c.probeOut:
	case o.Failures+o.Slow+o.BecameStuck > 0:
		c.open(now, s, o.Failures+o.Slow == 0)
	case o.Successes > 0:
		c.move(state.Closed)
	case o.Ignored > 0:
		c.probeOut = false
	}
}

func (c *circuit) countWhileClosed(now int64, s state.LocalCircuit, o Outcomes, pending int64) {
	if o.Successes > 0 {
		c.run = 0
	}
	if c.run == 0 {
		c.runSince = now
	}
	c.run += o.Failures
	if c.succeededAt <= o.BeganBy {
		c.stuckRun += o.BecameStuck
	}
	sum := c.addToWindow(now, s.Window, o)
	reaches := func(calls, percent int64) bool {
		return percent > 0 && calls > 0 && sum.finished >= s.MinCalls && 100*calls >= percent*(sum.finished+pending)
	}
	switch {
	case reaches(sum.failures, s.FailurePercent), reaches(sum.slow, s.SlowPercent),
		s.FailureCount > 0 && sum.failures >= s.FailureCount,
		s.ConsecutiveFailures > 0 && c.run >= s.ConsecutiveFailures && now-c.runSince >= s.ConsecutiveFor:
		c.open(now, s, false)
	case c.stuckRun >= stuckToOpen && !c.slowIsUsual:
		c.open(now, s, true)
	}
}

// addToWindow returns the window's new total.
func (c *circuit) addToWindow(now, length int64, o Outcomes) (sum tally) {
	width := max(1, (length+windowBuckets-1)/windowBuckets)
	newest := &c.window[now/width%windowBuckets]
	if start := now - now%width; newest.start != start {
		*newest = tally{start: start}
	}
	newest.add(tally{finished: o.Successes + o.Failures, failures: o.Failures, slow: o.Slow})
	for _, bucket := range c.window {
		if bucket.start > now-length {
			sum.add(bucket)
		}
	}
	return sum
}

func (t *tally) add(other tally) {
	t.finished, t.failures, t.slow = t.finished+other.finished, t.failures+other.failures, t.slow+other.slow
}

// open starts a cooldown, which is longer than the last if the circuit has not closed since.
func (c *circuit) open(now int64, s state.LocalCircuit, byStuck bool) {
	longest := max(1, s.Cooldown, s.MaxCooldown)
	c.cooldown = min(max(1, s.Cooldown, c.cooldown*s.BackoffPercent/100), longest)
	spread := c.cooldown * min(max(0, s.JitterPercent), 100) / 100
	low, high := max(1, c.cooldown-spread), min(c.cooldown+spread, longest)
	c.move(state.Open)
	c.cooldownEnds, c.openedByStuck = now+low+rand.Int64N(max(0, high-low)+1), byStuck
}
