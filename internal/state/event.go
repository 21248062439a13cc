package state

import "log/slog"

// State is the position of a circuit.
type State string

// The three states.
const (
	Closed   State = "closed"
	HalfOpen State = "half_open"
	Open     State = "open"
)

// Severity orders states: 0 closed, 1 half-open, 2 open.
func (s State) Severity() int {
	switch s {
	case Open:
		return 2
	case HalfOpen:
		return 1
	default:
		return 0
	}
}

// LogLevel is the level at which entering the state is logged.
func (s State) LogLevel() slog.Level {
	return [...]slog.Level{slog.LevelInfo, slog.LevelWarn, slog.LevelError}[s.Severity()]
}

// Cause says why an event happened.
type Cause string

// The causes. Those that begin with By open a closed circuit.
const (
	ByFailurePercent  Cause = "failure_percent"
	BySlowCalls       Cause = "slow_percent"
	ByFailureCount    Cause = "failure_count"
	ByConsecutive     Cause = "consecutive_failures"
	ByLocalCircuits   Cause = "instances_cut_off"
	ByThrottling      Cause = "throttled"
	ByBacklog         Cause = "backlog"
	ByStuckCalls      Cause = "stuck_calls"
	Recovered         Cause = "recovered"
	CooldownEnded     Cause = "cooldown_ended"
	ProbeFailed       Cause = "probe_failed"
	ProbeSucceeded    Cause = "probe_succeeded"
	Forced            Cause = "forced"
	Released          Cause = "released"
	OverrideExpired   Cause = "override_expired"
	WasReset          Cause = "reset"
	PolicyEdited      Cause = "policy_edited"
	PolicyDeclared    Cause = "policy_declared"
	PolicyFileChanged Cause = "policy_file"
	Deleted           Cause = "deleted"
)

// Reason says why a call was refused.
type Reason string

// The reasons for which the service refuses a permit.
const (
	RefusedOpen    Reason = "open"
	RefusedForced  Reason = "forced_open"
	RefusedProbing Reason = "half_open"
	RefusedRamp    Reason = "ramp"
	RefusedQuota   Reason = "rate_limit"
)

// The reasons that only a client has.
const (
	RefusedLocally  Reason = "local_open"
	RefusedBulkhead Reason = "bulkhead"
)

// Reasons lists them all.
var Reasons = [...]Reason{RefusedOpen, RefusedForced, RefusedProbing, RefusedRamp, RefusedQuota, RefusedLocally, RefusedBulkhead}

// Note attributes an operator's action.
type Note struct {
	// Standing and Match name the standing override that the action came from. The scripts expect Standing first.
	Standing string  `json:"standing,omitempty"`
	Match    Pattern `json:"match,omitempty"`

	Actor  string `json:"actor,omitempty"`
	Token  string `json:"token,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Detail is the policy that was written, or how long an override was to last.
	Detail string `json:"detail,omitempty"`
	// ImportedBy is who restored the action from a backup.
	ImportedBy string `json:"imported_by,omitempty"`
}

// Evidence is what a trip rule saw.
type Evidence struct {
	Calls    int64 `json:"calls,omitempty"`
	Failures int64 `json:"failures,omitempty"`
	// Slow counts the calls that were slow or, for ByBacklog and ByStuckCalls, that were still running.
	Slow           int64 `json:"slow,omitempty"`
	FailingMembers int64 `json:"failing_members,omitempty"`
	Members        int64 `json:"members,omitempty"`
}

// Event is one entry of a breaker's history. From equals To when the state was kept.
type Event struct {
	At       int64
	From, To State
	Cause    Cause
	Evidence
	Cooldown int64
	Note
	// Kinds are those of the failures behind a trip, or of a failed probe.
	Kinds Kinds
	// Shadow marks a change of state that the breaker made by itself in shadow mode.
	Shadow bool
	// Repeats is set on a failed probe that stands for several in a row, of which the first was at FirstAt.
	Repeats, FirstAt int64
}
