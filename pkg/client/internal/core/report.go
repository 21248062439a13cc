package core

import (
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// Announce asks for a report even if there is nothing to count, to say that this process holds the breaker.
func (b *Breaker) Announce() { b.outbox.announce = true }

// Hasten asks for a report if there are any counts, even those that could wait.
func (b *Breaker) Hasten() { b.outbox.announce = b.outbox.announce || b.outbox.since > 0 }

// ReportDue returns when the breaker next has something to report, or 0. That may have passed. An urgent report does not
// wait for the pace. Neither depends on whether calls succeeded, which would bias what the fleet sees.
func (b *Breaker) ReportDue() (at int64, urgent bool) {
	const atOnce = 1
	o := &b.outbox
	switch {
	case o.sending:
		return 0, false
	case b.askingSince > 0, o.hasOutcome && b.permits.prompt && !b.disconnected():
		return atOnce, true
	case o.announce, o.hasCalls, b.locallyOpen() != o.sentLocallyOpen:
		return atOnce, false
	case o.since > 0, b.permits.unused > 0, b.Running.All > 0, o.sentRunning:
		return o.sentAt + slowPace, false
	case b.Link == Connected: // otherwise the next stream brings a report
		return o.retryAt, false
	}
	return 0, false
}

func (b *Breaker) locallyOpen() bool { return b.local.state != state.Closed }

// TakeReport empties the outbox, if a report is due. since is the time of its oldest count. [Breaker.Receive] must follow.
func (b *Breaker) TakeReport(now int64) (e state.Entry, since int64, ok bool) {
	o := &b.outbox
	o.dropOld(now)
	b.advance(now)
	if due, _ := b.ReportDue(); due == 0 || due > now {
		return e, 0, false
	}
	e, since = o.counts, Earliest(0, o.since, now)
	e.Name, e.Generation, e.Version, e.Policy = b.name, b.view.Generation, b.view.Version, new(b.code.Without(state.CallTimeout, state.MaxConcurrent))
	e.Started, e.Successes, e.Unused = min(e.Started, wire.MaxCount), min(e.Successes, wire.MaxCount), min(b.permits.unused, wire.MaxCount)
	e.Running, e.Stuck, e.JustStarted = b.Running.All, b.Running.Stuck, b.Running.JustStarted
	e.Idle = e.Running+e.Unused == 0 && (o.calledAt == 0 || now-o.calledAt >= idleAfter)
	e.LocallyOpen = b.locallyOpen() && !e.Idle
	if o.sentOwnRate = b.permits.spentOwn; o.sentOwnRate && b.policy.MaxCost > 0 {
		e.OwnPerSecond = b.ownRate().MaxPerSecond
	}
	// Without a stream the process stays on its own permits, and those of the service would come on top.
	if b.Link == Connected {
		e.Wants = b.permits.takeWants(now)
	}
	o.empty()
	b.permits.unused, o.announce, o.retryAt, o.sending = 0, false, 0, true
	o.sentAt, o.sentVersion, o.sentLocallyOpen, o.sentRunning = now, e.Version, b.locallyOpen(), e.Running > 0
	return e, since, true
}

// Receipt is what came of a breaker's part of a report.
type Receipt struct {
	// Lost says that no good answer came, and Rejected that the service would not count this breaker.
	Lost, Rejected bool
	// Sent is when the attempt that was answered began, and Pace the time that the service wants between reports.
	Sent, Pace int64
	View       *state.View
	Grant      *state.Grant
}

// Receive ends what TakeReport began.
func (b *Breaker) Receive(now int64, r Receipt) {
	o := &b.outbox
	o.sending, b.askingSince, b.unheard = false, 0, r.Lost || r.Rejected
	if !b.unheard {
		b.viewed, b.permits.spentOwn = true, b.permits.spentOwn && !o.sentOwnRate
	}
	if o.pacedAt = 0; r.Pace > wire.MinPace.Milliseconds() {
		o.pacedAt = o.sentAt + min(r.Pace, wire.MaxPace.Milliseconds()) - paceMargin
	}
	if r.Lost {
		o.retryAt = now + slowPace
	}
	answeredAt := o.sentVersion
	if r.View != nil {
		b.ApplyView(now, *r.View, r.Sent)
		answeredAt = r.View.Version
	}
	if r.Grant != nil && r.Grant.Generation != b.view.Generation {
		r.Grant = nil
	}
	b.permits.receive(now, r.Grant, b.view.Version > answeredAt)
}
