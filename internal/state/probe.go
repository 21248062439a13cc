package state

import "slices"

// maxLapsedLeases bounds the unreported probes whose results are still awaited.
const maxLapsedLeases = 100

// Lease is permission for one probe. It lives as long as its generation, but
// holds a slot only until it expires.
type Lease struct {
	ID       string
	Instance string
	Expires  int64
	Lapsed   bool
}

// ProbeIn is how long until a probe slot is sure to be free; 0 if one is.
func (c *Circuit) ProbeIn(now, slots int64) int64 {
	var soonest int64
	for _, lease := range c.Leases {
		if left := lease.Expires - now; left > 0 {
			slots--
			if soonest == 0 || left < soonest {
				soonest = left
			}
		}
	}
	if slots > 0 {
		return 0
	}
	return soonest
}

// Grant leases a probe. The caller has checked [Circuit.ProbeIn].
func (c *Circuit) Grant(s *Step, id, instance string) {
	if int64(len(c.Leases)) >= s.Policy[Probes]+maxLapsedLeases {
		oldest := slices.IndexFunc(c.Leases, func(l Lease) bool { return l.Expires <= s.Now })
		c.Leases = slices.Delete(c.Leases, oldest, oldest+1)
	}
	c.Leases = append(c.Leases, Lease{ID: id, Instance: instance, Expires: s.Now + s.Policy[ProbeLease]})
}

// FindLease returns the position of a lease, or -1.
func (c *Circuit) FindLease(id string) int {
	return slices.IndexFunc(c.Leases, func(l Lease) bool { return l.ID == id })
}

// FailsProbe holds for a slow success too, if slow calls can open the circuit.
func (o *Outcomes) FailsProbe(p *Policy) bool {
	return o.Failures > 0 || o.Slow > 0 && p[SlowPercent] > 0
}

// Settle ends the probe leased under id with its one outcome. It does
// nothing if this generation has no such lease.
func (c *Circuit) Settle(s *Step, id string, o Outcomes) {
	i := c.FindLease(id)
	if i < 0 {
		return
	}
	c.Leases = slices.Delete(c.Leases, i, i+1)
	switch {
	case o.FailsProbe(&s.Policy):
		c.NoteRetryAfter(s, o.RetryAfter)
		c.Trip(s, ProbeFailed, Evidence{})
	case o.Successes > 0:
		if c.ProbeSuccesses++; c.ProbeSuccesses >= s.Policy[ProbeSuccesses] {
			c.recover(s)
		}
	}
}
