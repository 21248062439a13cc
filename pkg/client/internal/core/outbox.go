package core

import (
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// Counts that have waited for outboxLimit are dropped, since the service would find them too old.
	outboxLimit = 4000
	// slowPace is the time between reports that have no starts or outcomes, and that from a lost report to the next.
	slowPace = 1000
	// paceMargin lets a report that is a little early carry the asks that waited for it.
	paceMargin = 20
	// idleAfter is how long after its last call a breaker is reported as idle.
	idleAfter = 30_000
)

// outbox is what the next report will say, and when.
type outbox struct {
	// counts has only the entry's counts. since is when the oldest was added, or 0 if there are none.
	counts state.Entry
	since  int64
	// hasCalls is set if a start or an outcome is among them, and hasOutcome if an outcome is.
	hasCalls, hasOutcome bool
	// announce asks for a report even with nothing to count. So does retryAt, once it has come.
	announce bool
	retryAt  int64
	// pacedAt is just before the next report at the pace, or 0 if the service is not slowing its clients.
	pacedAt int64
	// sending is set while a report is out.
	sending bool

	madeAt, calledAt, sentAt, sentVersion     int64
	sentLocallyOpen, sentRunning, sentOwnRate bool
}

func (o *outbox) empty() {
	o.counts, o.since, o.hasCalls, o.hasOutcome = state.Entry{}, 0, false, false
}

func (o *outbox) dropOld(now int64) {
	if o.since > 0 && now-o.since > outboxLimit {
		o.empty()
	}
}

// add returns the counts, for something that has happened now.
func (o *outbox) add(now int64) *state.Entry {
	if o.dropOld(now); o.since == 0 {
		o.since = now
	}
	o.calledAt = now
	return &o.counts
}

func (o *outbox) count(now int64, in Outcomes, late bool) {
	ended := in.Successes + in.Failures + in.Ignored
	if in.Started+ended == 0 {
		return
	}
	e := o.add(now)
	o.hasCalls, o.hasOutcome = true, o.hasOutcome || ended > 0
	e.Kinds.Add(in.Kind, in.Failures)
	e.RetryAfter = max(e.RetryAfter, in.RetryAfter)
	switch {
	case in.Shadowed:
		e.Shadowed.Add(state.Shadowed{Successes: in.Successes, Failures: in.Failures})
	case late:
		e.Late.Successes += in.Successes
		e.Late.Failures += in.Failures
	default:
		if in.Successes > 0 {
			e.Run = 0
		}
		e.Started += in.Started
		e.Successes += in.Successes
		e.Failures += in.Failures
		e.Run += in.Failures
		e.Slow += in.Slow
		e.Ignored += in.Ignored
	}
}

func (o *outbox) countRefusals(now int64, reason state.Reason, calls int64, shadowed bool) {
	e := o.add(now)
	if e.Refusals == nil {
		e.Refusals = map[state.Reason]int64{}
	}
	calls = min(calls, wire.MaxCount-e.Refused)
	e.Refused += calls
	e.Refusals[reason] += calls
	if shadowed {
		e.Shadowed.Refused += calls
	}
}

// makeLate is for counts whose generation has ended.
func (o *outbox) makeLate() {
	e := &o.counts
	e.Late.Successes += e.Successes
	e.Late.Failures += e.Failures
	e.Started, e.Successes, e.Failures, e.Run, e.Slow, e.Ignored = 0, 0, 0, 0, 0, 0
}
