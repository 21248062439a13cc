package health

import (
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// A call hangs once it has run for this many times the healthy p99, and at least shortestHang.
	hangFactor   = 4
	shortestHang = 1000
	// untimedHang stands in until a call has been timed.
	untimedHang = 10_000
)

// hung is the calls that have run for longer than after.
type hung struct{ calls, after int64 }

// findHung gives a lower bound. No report says how old a running call is, so it works from two things that reports do say.
func (f *facts) findHung() hung {
	if f.State != state.Closed || !MayHang(f.Breaker) {
		return hung{}
	}
	after := int64(untimedHang)
	if f.Latency.Calls() > 0 {
		after = max(shortestHang, hangFactor*f.Latency.Quantile(0.99).Milliseconds())
	}
	periods := f.periods
	if after >= f.policy[state.WindowLength] {
		periods = f.TimelinePeriods()
	}
	var lately int64
	for _, period := range periods {
		if period.End > f.Now-after {
			lately += period.Started
		}
	}
	calls := unfinished(f.Breaker) - lately
	// A pool of workers that all hang is few calls beside those that finished before, but it is all that there are now.
	if isNotable(calls, f.window.Volume()) || calls >= fewestLost && !finishedSince(periods, f.Now-after) {
		return hung{calls, after}
	}
	return hung{}
}

func finishedSince(periods []store.Period, since int64) bool {
	for _, period := range periods {
		if period.End > since && period.Finished() > 0 {
			return true
		}
	}
	return false
}

// unfinished is the window's starts less its ends or, if they are more, the calls begun since the last that ended.
func unfinished(b *store.Breaker) int64 {
	sum, young := b.Sum(), b.Votes.Young
	if b.Votes.Marks[state.MarkHolder] > 0 {
		young += b.Votes.LapsedYoung
	}
	return max(young, sum.Started-sum.Finished()-sum.Ignored-sum.Stale)
}

// MayHang reports whether enough calls are running that time alone could make the breaker degraded.
func MayHang(b *store.Breaker) bool { return unfinished(b) >= fewestLost }
