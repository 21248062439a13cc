package core

import "github.com/breakerd/breakerd/internal/state"

// Action is what to do with a call.
type Action string

// The actions.
const (
	Admit  Action = "admit"
	Refuse Action = "refuse"
	// Draw admits a share of the calls.
	Draw Action = "draw"
	// Ask has one call ask the service for a probe, and Probe makes one call the local circuit's probe.
	Ask   Action = "ask"
	Probe Action = "probe"
	// Wait holds a call briefly, for the first snapshot.
	Wait Action = "wait"
)

// RefusedLocally is the reason for a refusal by an open local circuit.
const RefusedLocally state.Reason = "local_open"

// Ticket says under which circumstances a call was admitted. Its outcome is
// evidence for a circuit only while they last.
type Ticket struct {
	// Epoch changes with the fleet's generation, Step with its share, and Local with the local circuit's state or share.
	Epoch, Step, Local int64
}

// NoTicket is for a call that was made without being admitted. It is never current.
var NoTicket = Ticket{Epoch: -1, Step: -1, Local: -1}

// Decision says how calls are decided until the next input, or until Until if that is not 0.
type Decision struct {
	Action Action       `json:"action"`
	State  state.State  `json:"state"`
	Reason state.Reason `json:"reason"`
	Until  int64        `json:"until"`
	// Local is set when the state is the local circuit's.
	Local bool `json:"local"`
	// A Draw has a Share, out of state.FullShare, or else a Ramp of this length that ends at Until.
	Share int64 `json:"share_ppm"`
	Ramp  int64 `json:"ramp_ms"`
	// RetryHint is how long to suggest waiting, when Until does not say.
	RetryHint int64 `json:"retry_hint_ms"`
	// Shadow makes the calls that would be refused.
	Shadow bool `json:"shadow"`
	// Prompt asks for each outcome to be reported at once.
	Prompt bool   `json:"prompt"`
	Ticket Ticket `json:"-"`
	Limits
}

// Limits apply to each admitted call. 0 is off.
type Limits struct {
	Timeout  int64 `json:"timeout_ms"`
	Slow     int64 `json:"slow_ms"`
	Bulkhead int64 `json:"bulkhead"`
	// Hang is when a call that is still running counts as a failure.
	Hang int64 `json:"hang_ms"`
	// A call that misses its caller's deadline in less than FairDeadline is ignored.
	FairDeadline int64 `json:"fair_deadline_ms"`
}

// Limit is how long a call may run before it counts as a failure, whether or not it returns; 0 is for ever.
func (l *Limits) Limit() int64 {
	if l.Timeout > 0 && (l.Hang == 0 || l.Timeout < l.Hang) {
		return l.Timeout
	}
	return l.Hang
}

// soon is the wait suggested when admission may resume at any moment.
const soon = 100

func (b *Breaker) ticket() Ticket {
	return Ticket{Epoch: b.epoch, Step: b.view.Step, Local: b.local.Throttle.Step}
}

func (b *Breaker) decide(now int64) Decision {
	p := &b.policy
	d := b.admission(now)
	d.Ticket, d.Shadow = b.ticket(), p[state.Shadow] != 0 && d.Reason != state.RefusedForced
	d.Limits = Limits{
		Timeout: p[state.CallTimeout], Slow: p[state.SlowCall], Bulkhead: p[state.MaxConcurrent],
		Hang: b.hangAfter(now), FairDeadline: p[state.HangAfter],
	}
	if b.adaptive() && p[state.HangAfter] == 0 {
		d.FairDeadline = b.view.Usual
	}
	if d.RetryHint == 0 {
		d.RetryHint = soon
	}
	return d
}

func refuse(in state.State, reason state.Reason, until int64) Decision {
	return Decision{Action: Refuse, State: in, Reason: reason, Until: until}
}

// admission tries each authority in turn: an override, the fleet's outage, and the local circuit.
func (b *Breaker) admission(now int64) Decision {
	fleet := b.fleet(now)
	var ends int64
	if fleet.Left > 0 {
		ends = now + fleet.Left
	}
	switch {
	case b.link == Starting:
		return Decision{Action: Wait, State: state.Closed}
	case fleet.Forced && fleet.State == state.Closed:
		return Decision{Action: Admit, State: state.Closed, Until: ends}
	case fleet.Forced:
		d := refuse(state.Open, state.RefusedForced, ends)
		d.RetryHint = b.policy[state.Cooldown]
		return d
	case fleet.Share > 0 && b.role != inCharge:
		d := throttled(fleet.State, state.Reason(fleet.State), fleet.Share, now, now+fleet.Pause)
		d.Prompt = fleet.Prompt
		return d
	case fleet.State == state.Open && fleet.Share == 0:
		return refuse(state.Open, state.RefusedOpen, ends)
	case fleet.State == state.HalfOpen && b.shared(now) && b.local.State != state.Open:
		return b.fleetProbe(now, &fleet)
	case fleet.RampLeft > 0 && b.local.State == state.Closed:
		return ramp(fleet.Ramp, now+fleet.RampLeft)
	}
	d := b.localAdmission(now)
	d.Local = b.local.State != state.Closed || b.local.HealthyAt > 0
	return d
}

func throttled(in state.State, reason state.Reason, share, now, pauseUntil int64) Decision {
	if pauseUntil > now {
		return refuse(in, reason, pauseUntil)
	}
	d := Decision{Action: Draw, State: in, Reason: reason, Share: share}
	if in == state.Open {
		d.RetryHint = state.MaxRetryHint
	}
	return d
}

func ramp(length, until int64) Decision {
	return Decision{Action: Draw, State: state.Closed, Reason: state.RefusedRamp, Until: until, Ramp: length, RetryHint: state.RampRetry(length)}
}

func (b *Breaker) fleetProbe(now int64, fleet *state.View) Decision {
	switch next := max(now+fleet.ProbeIn, b.askAfter); {
	case next == never:
		return refuse(state.HalfOpen, state.RefusedProbing, 0)
	case next > now:
		return refuse(state.HalfOpen, state.RefusedProbing, next)
	}
	return Decision{Action: Ask, State: state.HalfOpen, Reason: state.RefusedProbing}
}

func (b *Breaker) localAdmission(now int64) Decision {
	local, reason := &b.local, state.RefusedProbing
	if local.State == state.Open {
		reason = RefusedLocally
	}
	switch wait := local.ProbeIn(now, b.policy[state.Probes]); {
	case local.Throttle.Share > 0:
		d := throttled(local.State, reason, local.Throttle.Share, now, local.Throttle.PauseUntil)
		if silentAt := local.Throttle.SilentAt(); d.Action == Draw && silentAt > now {
			d.Until = silentAt
		}
		return d
	case local.State == state.Open:
		return refuse(state.Open, reason, local.EndsAt)
	case local.State == state.HalfOpen && wait > 0:
		return refuse(state.HalfOpen, reason, now+wait)
	case local.State == state.HalfOpen:
		return Decision{Action: Probe, State: state.HalfOpen, Reason: reason}
	case local.Ramp > 0:
		return ramp(local.Ramp, local.Since+local.Ramp)
	}
	return Decision{Action: Admit, State: state.Closed}
}
