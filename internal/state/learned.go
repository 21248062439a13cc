package state

// UnlearnedHang is when a call counts as hung in adaptive mode, until enough calls have been timed.
const UnlearnedHang = 10 * second

const longestHang = 10 * minute

// Learned is what an adaptive breaker knows of how long healthy calls take.
type Learned struct {
	// Hang is when a call counts as hung; 0 until it is known.
	Hang int64
	// Usual is a time that the slowest 1% of healthy calls need. A shorter deadline proves nothing.
	Usual int64
	// ReviewAt is when the two are next worked out, and RaisedAt when an overdue success last doubled Hang.
	ReviewAt, RaisedAt int64
}

// Raise doubles the time after which a call counts as hung, because a call that was counted
// so has succeeded. The calls already counted may do the same, so it waits before doubling again.
func (l *Learned) Raise(now, hang int64) {
	if now >= l.RaisedAt+hang {
		l.Hang, l.RaisedAt, l.ReviewAt = min(2*hang, longestHang), now, now+minute
	}
}

// HangAfter returns when a call counts as hung, or 0 if it never does.
// learned is an adaptive breaker's own estimate, if it has one.
func (p *Policy) HangAfter(learned int64) int64 {
	switch {
	case p[HangAfter] > 0 || p[Adaptive] == 0:
		return p[HangAfter]
	case learned > 0:
		return learned
	}
	return UnlearnedHang
}
