package state

import "cmp"

// UnlearnedStuck is when a running call counts as stuck, until enough calls have been timed.
const UnlearnedStuck = 10 * second

// ClientPolicy is the part of a resolved policy that a client acts on.
type ClientPolicy struct {
	StuckAfter int64 `json:"stuck_after_ms,omitempty"`
	// A call that misses its caller's deadline in less than FairDeadline is ignored.
	FairDeadline int64 `json:"fair_deadline_ms,omitempty"`
	HangAfter    int64 `json:"hang_after_ms,omitempty"`
	SlowCall     int64 `json:"slow_call_ms,omitempty"`
	MaxWait      int64 `json:"max_wait_ms,omitempty"`
	// MaxCost is the permits of the rate_limit's period, if there is one.
	MaxCost int64 `json:"max_cost,omitempty"`
	// These three are nil where the process's own code decides.
	CallTimeout   *int64 `json:"call_timeout_ms,omitempty"`
	MaxConcurrent *int64 `json:"max_concurrent,omitempty"`
	Shadow        *bool  `json:"shadow,omitempty"`
	// Circuit is nil for the fixed local circuit.
	Circuit *LocalCircuit `json:"circuit,omitempty"`
}

// LocalCircuit is the settings of a client's own circuit.
type LocalCircuit struct {
	Window              int64 `json:"window_ms,omitempty"`
	FailurePercent      int64 `json:"failure_percent,omitempty"`
	SlowPercent         int64 `json:"slow_percent,omitempty"`
	MinCalls            int64 `json:"min_calls,omitempty"`
	FailureCount        int64 `json:"failure_count,omitempty"`
	ConsecutiveFailures int64 `json:"consecutive_failures,omitempty"`
	ConsecutiveFor      int64 `json:"consecutive_for_ms,omitempty"`
	Cooldown            int64 `json:"cooldown_ms,omitempty"`
	JitterPercent       int64 `json:"jitter_percent,omitempty"`
	BackoffPercent      int64 `json:"backoff_percent,omitempty"`
	MaxCooldown         int64 `json:"max_cooldown_ms,omitempty"`
}

// FixedCircuit is the local circuit in adaptive mode.
var FixedCircuit = LocalCircuit{
	Window: 10 * second, FailurePercent: 90, SlowPercent: 90, MinCalls: 20, ConsecutiveFailures: 12, ConsecutiveFor: 100,
	Cooldown: 2 * second, JitterPercent: 20, BackoffPercent: 100, MaxCooldown: minute,
}

// Learned is what a breaker has learned of how long healthy calls take. Each is 0 until it is known.
type Learned struct{ StuckAfter, FairDeadline int64 }

// ForClients resolves the layers. above is the file's policy under the live edits.
func ForClients(code, above Layer, learned Learned) ClientPolicy {
	p := Resolve(code, above)
	out := ClientPolicy{
		StuckAfter: cmp.Or(p[HangAfter], learned.StuckAfter, UnlearnedStuck), FairDeadline: p[HangAfter],
		HangAfter: p[HangAfter], SlowCall: p[SlowCall], MaxWait: p[MaxWait], MaxCost: Rate(p[RateLimit]).Permits(),
	}
	if above.Has(CallTimeout) {
		out.CallTimeout = new(p[CallTimeout])
	}
	if above.Has(MaxConcurrent) {
		out.MaxConcurrent = new(p[MaxConcurrent])
	}
	if above.Has(Shadow) {
		out.Shadow = new(p[Shadow] != 0)
	}
	if p[Adaptive] == 0 {
		out.Circuit = &LocalCircuit{
			Window: p[WindowLength], FailurePercent: p[FailurePercent], SlowPercent: p[SlowPercent], MinCalls: p[MinCalls],
			FailureCount: p[FailureCount], ConsecutiveFailures: p[ConsecutiveFailures], ConsecutiveFor: p[ConsecutiveFor],
			Cooldown: p[Cooldown], JitterPercent: p[JitterPercent], BackoffPercent: max(100, p[Backoff]), MaxCooldown: max(p[MaxCooldown], p[Cooldown]),
		}
		return out
	}
	if out.FairDeadline = cmp.Or(p[HangAfter], learned.FairDeadline); p[FailurePercent] == 0 { // failures are not to open anything
		out.Circuit = &LocalCircuit{Window: FixedCircuit.Window, Cooldown: FixedCircuit.Cooldown, BackoffPercent: 100, MaxCooldown: FixedCircuit.MaxCooldown}
	}
	return out
}
