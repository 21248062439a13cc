package state

import "math"

// trickle is the share that an open circuit admits. Its rate, about the square root of the
// demand over the outage's age, balances calls lost to probing against calls lost to a late return.
// The age starts again after a silence, in which the dependency may have healed unseen.
func (c *Circuit) trickle(now int64) int64 {
	age := int64(second)
	if c.State != Closed {
		since := c.DownSince // negative in a client that is younger than the outage
		if woke := c.Throttle.WokeAt; woke > 0 {
			since = max(since, woke)
		}
		age = min(max(age, now-since), longestOutage)
	}
	share := int64(trickleScale / math.Sqrt(float64(c.Throttle.DemandAt(now))*float64(age)))
	return min(max(1, share), FullShare/3)
}

// closerLook is the share that tests a sign of recovery.
func (c *Circuit) closerLook(now int64) int64 {
	return min(max(4*c.trickle(now), lookRate*FullShare/c.Throttle.DemandAt(now)), FullShare)
}

// ProbeGap is the time between the leased probes of an open adaptive circuit, for callers that cannot apply a share.
func (c *Circuit) ProbeGap(now int64) int64 {
	return min(max(1000*second/max(1, c.Throttle.rate(now)), second), 30*second)
}

// enter starts a step, in another state if need be. Only a change of state is an event.
func (c *Circuit) enter(s *Step, to State, share int64, cause Cause, evidence Evidence) {
	if c.State != to {
		c.Move(s, Event{To: to, Cause: cause, Evidence: evidence})
	}
	c.Throttle.Begin(s.Now, share)
	if to == Open {
		c.EndsAt = s.Now + c.ProbeGap(s.Now)
		c.pause(s)
	}
}

// pause holds back an open circuit's trickle for as long as the dependency asked.
func (c *Circuit) pause(s *Step) {
	if until := c.RetryAfterAt + min(c.RetryAfter, longestPause); until > s.Now {
		c.Throttle.PauseUntil, c.EndsAt = until, max(c.EndsAt, until)
	}
	c.RetryAfter, c.RetryAfterAt = 0, 0
}

// Cut lowers the share to what the dependency has just served, or to the last share that worked.
func (c *Circuit) Cut(s *Step, cause Cause, evidence Evidence) {
	t := &c.Throttle
	from := t.Share
	if c.State == Closed {
		from = FullShare
	}
	successes, failures := t.Successes, t.Failures
	if c.State == Closed { // its step may be days old
		successes, failures = t.RecentSuccesses, t.RecentFailures
	}
	share := min(from*successes/max(1, successes+failures), from*3/4)
	// An overload can fail every call too. At a share that has been serving, that is the likelier cause.
	serving := c.State == HalfOpen && (t.Successes >= servedForCeiling || t.Worked == from)
	dead := t.Run >= runToCut && !serving || cause == ByCutOff
	if dead {
		share = 0
	}
	if t.Served+t.Successes >= servedForCeiling && (c.State != Closed || s.Now < c.HealthyAt) {
		if t.Ceiling > 0 && from*100 <= t.Ceiling*(100+2*cautiousGrowth) && from*2 > t.Ceiling {
			t.Setbacks++
		} else {
			t.Setbacks = 0
		}
		t.Ceiling, t.CeilingAt = from, s.Now
	}
	switch {
	case t.Worked > 0 && t.Worked < from:
		share = t.Worked
	case t.Ceiling > 0 && !dead: // it has been serving, and a few calls' luck must not undo that
		share, t.Worked = max(share, from/2), 0
	default:
		t.Worked = 0
	}
	t.Served, t.Gains = 0, 0
	if trickle := c.trickle(s.Now); share <= trickle {
		c.enter(s, Open, trickle, cause, evidence)
	} else {
		c.enter(s, HalfOpen, share, cause, evidence)
	}
}

// Steer moves the share of an adaptive circuit that is not closed, on the evidence observed so far.
func (c *Circuit) Steer(s *Step) {
	t := &c.Throttle
	if t.Ceiling > 0 && s.Now >= t.CeilingAt+ceilingMemory {
		t.forgetCeiling()
	}
	switch {
	case c.State == Closed:
	case t.Share == 0 && c.State == Open: // it opened before it was adaptive
		c.enter(s, Open, c.trickle(s.Now), "", Evidence{})
	case t.Share == 0: // an override has ended
		c.enter(s, HalfOpen, c.closerLook(s.Now), "", Evidence{})
	case c.State == HalfOpen:
		c.steerHalfOpen(s)
	case t.Looking == 1 && t.failing(s, aheadToGiveUp):
		c.enter(s, Open, c.trickle(s.Now), "", Evidence{})
	case t.Looking == 1 && t.Behind >= behindToBelieve*s.Policy[FailurePercent]:
		c.enter(s, HalfOpen, t.shareAfterLook(), ProbeSucceeded, Evidence{})
	case t.Looking == 1:
		c.keepAtLeast(c.closerLook(s.Now))
	case t.Successes > 0:
		t.Begin(s.Now, c.closerLook(s.Now))
		t.Looking, c.EndsAt = 1, s.Now
	default:
		c.pause(s)
		// The step goes on, so that a slow call's outcome still counts.
		if trickle := c.trickle(s.Now); trickle*4 < t.Share*3 || trickle*3 > t.Share*4 {
			t.Share = trickle
		}
	}
}

// shareAfterLook is where a recovery starts: well under a ceiling, or it would overload the dependency again.
// A failure at the full share says too little about capacity to slow the return.
func (t *Throttle) shareAfterLook() int64 {
	if t.Ceiling > 0 && t.Ceiling < FullShare {
		return min(4*t.Share, max(t.Share, t.Ceiling*2/3))
	}
	return min(4*t.Share, FullShare)
}

// keepAtLeast raises a share that a fall in demand has left too small to gather evidence.
func (c *Circuit) keepAtLeast(share int64) {
	if share > 2*c.Throttle.Share {
		c.Throttle.Share = share
	}
}

func (c *Circuit) steerHalfOpen(s *Step) {
	t, percent := &c.Throttle, s.Policy[FailurePercent]
	settled := s.Now-t.StepAt >= settleTime
	// An overload lingers, so a share that worked before gets time to work again.
	if t.failing(s, min(aheadToFall+t.Successes/4, t.noise(s.Now))) && (settled || t.Share != t.Worked) {
		c.Cut(s, ProbeFailed, t.Evidence())
		return
	}
	switch {
	case t.Share == FullShare && settled && t.Behind >= behindToClose*percent:
		t.Served, t.Worked = t.Served+t.Successes, 0
		c.Move(s, Event{To: Closed, Cause: ProbeSucceeded})
		c.HealthyAt = s.Now + ceilingMemory
	case t.Share < FullShare && t.Behind >= behindToClimb*percent:
		t.climb(s.Now)
	case t.Failures == 0 && s.Now-t.StepAt >= ceilingMemory:
		c.keepAtLeast(c.closerLook(s.Now))
	default:
		c.keepAtLeast(c.trickle(s.Now))
	}
}

// climb raises the share: quickly on clean evidence, and slowly near a share that failed.
func (t *Throttle) climb(now int64) {
	next := t.Share * 3 / 2
	if t.Failures*10 <= t.Successes {
		next = 4 * t.Share
	}
	switch age := now - t.StepAt; {
	case t.Ceiling == 0:
	case t.Share < t.Ceiling/4:
		next = min(next, t.Ceiling/4)
	default:
		// Halve the gap to the ceiling. Past it, each gain is twice the one before.
		halfway := int64(math.Sqrt(float64(t.Share) * float64(t.Ceiling)))
		next = min(next, max(halfway, t.Share*(100+cautiousGrowth<<min(t.Gains, 5))/100))
		wait := int64(settleTime)
		if t.Gains == 0 && next >= t.Ceiling {
			wait = min(wait<<min(t.Setbacks, 3), longestSettle)
		}
		if age < wait {
			return
		}
		if t.Worked = t.Share; next >= t.Ceiling {
			t.Gains++
		}
	}
	t.Served += t.Successes
	t.Begin(now, min(max(next, t.Share+1), FullShare))
}

// TakeOver continues a fleet's outage on a local circuit, at the fleet's share.
func (c *Circuit) TakeOver(s *Step, fleet View) {
	c.Move(s, Event{To: fleet.State, Cause: CooldownEnded})
	c.DownSince = s.Now - fleet.Down
	c.Throttle.Share = fleet.Share
	if fleet.Pause > 0 {
		c.Throttle.PauseUntil = s.Now + fleet.Pause
	}
}
