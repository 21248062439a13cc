package core

import (
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// Input is something that a breaker learns.
type Input interface{ apply(*Breaker, moment) }

// Tick says only that time has passed.
type Tick struct{}

func (Tick) apply(*Breaker, moment) {}

func (link Link) apply(b *Breaker, _ moment) {
	if b.link = link; link == CutOff {
		b.withdrawVote()
	}
}

// Snapshot is what the stream's snapshot says of this breaker. It always applies.
type Snapshot struct {
	// View is nil if the snapshot does not name the breaker. Age is how long ago it arrived.
	View *state.View `json:"view"`
	Age  int64       `json:"age_ms"`
	// File is the config file's policy for this name.
	File  state.Layer `json:"file"`
	Level int         `json:"protocol"`
	// Standing holds the standing overrides that cover this name.
	Standing []Standing `json:"standing"`
	// Rejoin is set on a new stream and after a wipe, when the service may not know this process.
	Rejoin bool `json:"rejoin"`
}

func (in Snapshot) apply(b *Breaker, at moment) {
	view := state.View{State: state.Closed, Declared: b.view.Declared, Hang: b.view.Hang, Usual: b.view.Usual}
	if in.View != nil {
		view = *in.View
	}
	b.file, b.level, b.standing, b.troubleUntil = in.File, in.Level, in.Standing, 0
	b.outbox.announce = b.outbox.announce || in.Rejoin
	b.setView(at, view, at.now-in.Age)
	if b.role == inCharge {
		b.resetLocal(at)
	}
}

// View is a view from the stream, or from the reply to a request.
type View struct {
	View state.View `json:"view"`
	// Sent is when the request was sent; 0 for the stream.
	Sent int64 `json:"sent_at"`
}

// apply takes a view that is newer, or that answers a request sent after the
// held view arrived: the store's versions can go backwards.
func (in View) apply(b *Breaker, at moment) {
	if in.View.Version > b.view.Version || in.Sent > b.viewAt || in.View.Unreadable && in.View.Version == 0 {
		b.setView(at, in.View, at.now)
	}
}

// Call is a call that wants to be the probe. If the decision is [Ask] or [Probe], this call alone has it.
type Call struct {
	// Lease names the probe, if it is a local one.
	Lease string `json:"lease"`
}

func (Call) apply(*Breaker, moment) {}

// Answer ends a request for a probe.
type Answer struct {
	// Permit is nil if no answer came.
	Permit *protocol.Permit `json:"permit"`
	Sent   int64            `json:"sent_at"`
}

func (in Answer) apply(b *Breaker, at moment) {
	b.askAfter = 0
	if in.Permit == nil || in.Permit.View == nil {
		b.troubleUntil = at.now + troubleLength
		return
	}
	View{*in.Permit.View, in.Sent}.apply(b, at)
	// A newer view than the refusal's may already show a free slot.
	if !in.Permit.Probe && b.view.Version == in.Permit.View.Version {
		b.askAfter = at.now + in.Permit.RetryAfter
	}
}

// Delivery is what came of a report.
type Delivery string

// What can come of a report.
const (
	Taken Delivery = "taken"
	// Rejected means that the service answered, and would not count this breaker.
	Rejected Delivery = "rejected"
	Lost     Delivery = "lost"
)

func (in Delivery) apply(b *Breaker, at moment) {
	b.troubleUntil = 0
	if in != Taken {
		b.troubleUntil = at.now + troubleLength
	}
	if in == Lost {
		b.outbox.retryAt = b.troubleUntil
		b.withdrawVote()
	}
}

// Renew asks for a report even if there is nothing to count, to say that this process still holds the breaker.
type Renew struct{}

func (Renew) apply(b *Breaker, _ moment) { b.outbox.announce = true }

// Outcomes is what some calls did, and how many were refused.
type Outcomes struct {
	state.Outcomes
	// Kind is that of all the failures.
	Kind string `json:"kind"`
	// Ticket is that of the decision that admitted the calls.
	Ticket Ticket `json:"-"`
	// Young is how many calls are young now; see [state.Counts.WithoutYoung].
	Young int64 `json:"young"`
	// Overdue counts calls that succeeded after they had been counted as hung.
	Overdue int64 `json:"overdue"`
	// Shadowed marks calls that were made although they were refused.
	Shadowed bool `json:"shadowed"`
	// Lease marks the one outcome of a local probe, and Leased that of a fleet's, which is reported apart.
	Lease  string `json:"lease"`
	Leased bool   `json:"leased"`
}

func (in Outcomes) apply(b *Breaker, at moment) {
	b.young = in.Young
	current := b.ticket()
	switch {
	case in.Leased:
	case in.Shadowed:
		b.outbox.add(at.now, state.Outcomes{Counts: in.AsStale()})
		b.outbox.kinds.Add(in.Kind, in.Failures)
		b.outbox.shadowed.Add(state.Shadowed{Successes: in.Successes, Failures: in.Failures})
	case in.Ticket.Epoch != current.Epoch:
		b.outbox.add(at.now, state.Outcomes{Counts: in.AsStale()})
	default:
		b.outbox.add(at.now, in.Outcomes)
		b.outbox.kinds.Add(in.Kind, in.Failures)
		if b.view.Share > 0 && in.Ticket.Step == current.Step {
			b.outbox.addTrial(trialOf(in.Outcomes, current.Step))
		}
	}
	if in.Refused > 0 && b.decide(at.now).Shadow {
		b.outbox.shadowed.Refused += in.Refused
	}
	if in.Overdue > 0 && b.adaptive() && b.policy[state.HangAfter] == 0 {
		b.outbox.overdue += in.Overdue
		if !b.shared(at.now) {
			b.learned.Raise(at.now, b.hangAfter(at.now))
		}
	}
	if b.adaptive() {
		b.local.Throttle.Offer(at.now, in.Started+in.Refused)
	}
	step := b.step(at)
	switch {
	case in.Lease != "":
		b.local.Settle(&step, in.Lease, in.Outcomes)
	case !in.Leased && !in.Shadowed && in.Ticket.Local == current.Local:
		b.feedLocal(&step, in.Outcomes)
	}
	if len(step.Events) > 0 || in.Failures > 0 {
		b.noteVote(at.now)
	}
}
