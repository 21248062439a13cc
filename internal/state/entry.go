package state

// Entry is what one process says of one breaker: what has happened since its last
// report, how things stand now, and which permits it wants. api/openapi.yaml describes each field.
type Entry struct {
	Name       string `json:"name"`
	Generation string `json:"generation,omitempty"`
	Version    int64  `json:"version,omitempty"`
	// Policy is the one in the caller's code, which may be empty. It is nil if the caller does not say.
	Policy *Layer `json:"policy,omitempty"`
	// Permit is set if the entry is the one outcome of a permit from the permits route, and is that permit's id.
	Permit string `json:"lease,omitempty"`
	Idle   bool   `json:"idle,omitempty"`

	Started   int64 `json:"started,omitempty"`
	Successes int64 `json:"successes,omitempty"`
	Failures  int64 `json:"failures,omitempty"`
	Slow      int64 `json:"slow,omitempty"`
	Ignored   int64 `json:"ignored,omitempty"`
	// Run is the number of failures since the last of the successes.
	Run      int64            `json:"failure_run,omitempty"`
	Late     Late             `json:"late,omitzero"`
	Refused  int64            `json:"refused,omitempty"`
	Refusals map[Reason]int64 `json:"refusals,omitempty"`
	Shadowed Shadowed         `json:"shadowed,omitzero"`
	// Kinds and RetryAfter cover the late and the shadowed failures too, and Latency the late successes.
	Kinds      Kinds   `json:"kinds,omitempty"`
	RetryAfter int64   `json:"retry_after_ms,omitempty"`
	Latency    Latency `json:"latency,omitempty"`

	Running     int64 `json:"running,omitempty"`
	Stuck       int64 `json:"stuck,omitempty"`
	JustStarted int64 `json:"just_started,omitempty"`
	LocallyOpen bool  `json:"locally_open,omitempty"`

	Unused int64  `json:"unused,omitempty"`
	Wants  []Want `json:"wants,omitempty"`
	// OwnPerSecond is the part of a rate_limit that the process has been giving itself while it was disconnected.
	OwnPerSecond float64 `json:"own_per_second,omitempty"`
}

// Late counts the outcomes of calls that were admitted before the circuit last changed state.
type Late struct {
	Successes int64 `json:"successes,omitempty"`
	Failures  int64 `json:"failures,omitempty"`
}
