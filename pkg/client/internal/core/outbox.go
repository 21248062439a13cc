package core

import (
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// Outcomes that have waited this long are dropped; the service would call them late.
	outboxLimit = 4000
	// slowPace is the time between reports that only repeat a vote, or only count a share's refusals.
	slowPace = 1000
)

// outbox is what the next report will say.
type outbox struct {
	counts   state.Outcomes
	trial    state.Trial
	overdue  int64
	kinds    state.Kinds
	shadowed state.Shadowed
	// since is when the oldest of the counts was added.
	since int64
	// announce asks for a report even with nothing to count. So does retryAt, once it has come.
	announce bool
	retryAt  int64

	usedAt, sentAt int64
	sentVote       bool
}

func (o *outbox) add(now int64, outcomes state.Outcomes) {
	if o.dropLate(now); o.counts == (state.Outcomes{}) {
		o.since = now
	}
	o.counts.Append(outcomes)
	o.usedAt = now
}

// trialOf takes back the starts of the calls that were ignored, or they would seem to be still running and hold back a cut.
// Started is negative when those starts were counted earlier.
func trialOf(o state.Outcomes, step int64) state.Trial {
	o.Started -= o.Ignored
	return o.Trial(step)
}

func (o *outbox) addTrial(trial state.Trial) {
	if trial.Step != o.trial.Step {
		o.trial = state.Trial{Step: trial.Step}
	}
	o.trial.Append(trial)
}

func (o *outbox) dropLate(now int64) {
	if now-o.since > outboxLimit {
		o.counts, o.trial, o.kinds, o.shadowed = state.Outcomes{}, state.Trial{}, nil, state.Shadowed{}
	}
}

// expire makes the counts stale, because their generation has ended.
func (o *outbox) expire() {
	o.counts, o.trial, o.kinds = state.Outcomes{Counts: o.counts.AsStale()}, state.Trial{}, nil
}

// ReportDue returns when the breaker next has something to report, or 0 if it has nothing.
// It never depends on whether calls succeeded, which would bias the fleet's window.
func (b *Breaker) ReportDue() int64 {
	o, votes := &b.outbox, b.role == voting
	onlyRefusals := o.counts == state.Outcomes{Counts: state.Counts{Refused: o.counts.Refused}}
	switch {
	case o.announce, o.overdue > 0, votes != o.sentVote, !onlyRefusals, o.counts.Refused > 0 && b.view.Share == 0:
		return o.sentAt + 1
	case o.counts.Refused > 0:
		return o.sentAt + slowPace
	case b.link != Connected:
		return 0
	case votes:
		return o.sentAt + min(slowPace, b.policy.VoteLength()/3)
	}
	return o.retryAt
}

// TakeReport empties the outbox, if a report is due. since is the time of its oldest outcome.
func (b *Breaker) TakeReport(now int64) (entry wire.Entry, since int64, ok bool) {
	o := &b.outbox
	o.dropLate(now)
	if due := b.ReportDue(); due == 0 || due > now+1 {
		return entry, 0, false
	}
	entry = wire.Entry{
		Name: b.name, Generation: b.view.Generation, Version: b.view.Version, Policy: new(b.code.Declaration()),
		CutOff: b.role == voting, Young: b.young, Overdue: o.overdue,
	}
	if since = now; o.counts != (state.Outcomes{}) {
		since = o.since
	}
	entry.Idle = !entry.CutOff && !o.sentVote && now-o.usedAt >= b.policy.VoteLength() && o.counts == state.Outcomes{} && o.overdue == 0
	for _, count := range []*int64{&o.counts.Started, &o.counts.Successes, &o.counts.Refused, &o.shadowed.Refused} {
		*count = min(*count, wire.MaxCount)
	}
	entry.SetOutcomes(o.counts)
	entry.Kinds, entry.Shadowed = o.kinds, o.shadowed
	if b.view.Share > 0 {
		o.addTrial(state.Trial{Step: b.view.Step})
		o.trial.Started = max(0, o.trial.Started)
		entry.Trial = new(o.trial)
	}
	*o = outbox{usedAt: o.usedAt, sentAt: now, sentVote: entry.CutOff}
	return entry, since, true
}
