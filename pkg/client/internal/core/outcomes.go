package core

import "github.com/breakerd/breakerd/internal/state"

// Outcomes is what some calls with one ticket have done. The failures came after the successes.
type Outcomes struct {
	Ticket                                      Ticket
	Started, Successes, Failures, Slow, Ignored int64
	// Kind and RetryAfter are those of the failures.
	Kind       string
	RetryAfter int64
	// BecameStuck counts calls, begun by BeganBy, that have now run for too long. WasStuck marks the end of such a call.
	BecameStuck, BeganBy int64
	WasStuck             bool
	// Shadowed marks calls that were made although they were refused.
	Shadowed bool
}

// Running counts the admitted calls that are running now.
type Running struct {
	// JustStarted are those, not stuck, that started after every call that has ended.
	All, Stuck, JustStarted int64
}

// Count takes outcomes.
func (b *Breaker) Count(now int64, o Outcomes) {
	b.outbox.count(now, o, o.Ticket.Epoch != b.epoch)
	if o.Shadowed {
		return
	}
	if own := b.permits.own; own != nil {
		own.learn(now, o.Successes, o.Failures)
	}
	// A closed circuit has nothing to add to an override, or to an outage that the service is handling.
	if f := b.fleet(now); b.local.state == state.Closed && (f.forced || f.state == state.Open && !b.disconnected()) {
		return
	}
	// Calls that have run as long as one that has ended count, or quick failures among slow healthy calls would look like an outage.
	settings, pending := b.circuitSettings(), max(0, b.Running.All-b.Running.Stuck-b.Running.JustStarted)
	if b.policy.Circuit == nil {
		settings.ConsecutiveFailures = max(settings.ConsecutiveFailures, pending)
	}
	b.local.count(now, settings, o, pending)
}

// CountRefusals takes calls that were refused, or in shadow mode would have been.
func (b *Breaker) CountRefusals(now int64, reason state.Reason, calls int64, shadowed bool) {
	b.outbox.countRefusals(now, reason, calls, shadowed)
}

// circuitSettings are lenient while the service is listening, so that the local circuit catches a sick instance and not noise.
func (b *Breaker) circuitSettings() state.LocalCircuit {
	settings := state.FixedCircuit
	if b.policy.Circuit != nil {
		settings = *b.policy.Circuit
	}
	if !b.disconnected() {
		settings.FailurePercent, settings.SlowPercent = halfwayTo100(settings.FailurePercent), halfwayTo100(settings.SlowPercent)
	}
	return settings
}

func halfwayTo100(percent int64) int64 {
	if percent <= 0 {
		return 0
	}
	return (percent + 101) / 2
}
