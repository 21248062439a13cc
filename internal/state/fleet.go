package state

// DeclarationHold is how long a policy set in code outlives the last instance that declared it.
const DeclarationHold = minute

// Fleet is one breaker as the store holds it.
type Fleet struct {
	Circuit

	// Forced marks an override, which began at Since and ends at EndsAt.
	Forced bool
	Note   Note

	// Declared is the policy from application code that is in force, and Conflict one that lost to it.
	Declared, Conflict     Layer
	DeclaredAt, ConflictAt int64
	Live                   Layer
	// File is the config file's policy for this name, which the replica supplies.
	File Layer

	Members map[string]Member
	// GoodReports counts reports that held a success; ProbeFailures, failed and lapsed probes.
	GoodReports, ProbeFailures int64
	// ProbeAt is when a probe was last settled.
	ProbeAt int64
	// Learned is what adaptive mode knows of healthy calls' durations.
	Learned Learned
}

// Policy resolves the layers.
func (f *Fleet) Policy() Policy { return Resolve(f.Declared, f.File, f.Live) }

// Due reports whether time alone has changed the breaker by now.
func (f *Fleet) Due(now int64) bool {
	return f.EndsAt > 0 && now >= f.EndsAt && f.Throttle.Share == 0 || f.Ramp > 0 && now >= f.Since+f.Ramp
}

// Advance resolves the policy into s, and makes the changes that only need time to pass.
func (f *Fleet) Advance(s *Step) {
	s.Policy = f.Policy()
	if f.Forced && f.EndsAt > 0 && s.Now >= f.EndsAt {
		f.EndOverride(s, OverrideExpired, Note{Standing: f.Note.Standing})
	}
	f.Circuit.Advance(s)
}

// Force sets an override that lasts for length, or for ever if that is 0.
func (f *Fleet) Force(s *Step, to State, length int64, note Note) {
	if f.Forced && f.State == to {
		s.Events = append(s.Events, Event{At: s.Now, From: to, To: to, Cause: Forced, Note: note})
	} else {
		f.Move(s, Event{To: to, Cause: Forced, Note: note})
	}
	f.Forced, f.Note, f.EndsAt = true, note, 0
	if length > 0 {
		f.EndsAt = s.Now + length
	}
}

// EndOverride leaves a circuit that was forced open half-open, and one that was forced closed empty.
func (f *Fleet) EndOverride(s *Step, cause Cause, note Note) {
	f.Forced, f.Note = false, Note{}
	if f.State == Open {
		f.AwaitProbe(s, cause, note)
	} else {
		f.Reset(s, cause, note)
	}
}

// Caller identifies who asks or reports.
type Caller struct {
	Instance string
	// Client identifies a process that reports in batches. Stream numbers the stream
	// that it holds open, and is 0 if the service cannot tell that it is connected.
	Client string
	Stream int64
	// Declares is the policy in the caller's code, which may be empty. It is nil if the request does not say.
	Declares *Layer
}

// Presence says how a report bears on its sender's place in the fleet.
type Presence string

// The kinds of report.
const (
	// Active is the report of an instance that has just joined, or is calling.
	Active Presence = ""
	// Idle says only that the instance still holds the breaker.
	Idle Presence = "idle"
	// Disconnected and Exited come from a replica: the client's stream broke, or the client was closed.
	Disconnected Presence = "disconnected"
	Exited       Presence = "exited"
)

// Report is one caller's outcomes for one breaker. It goes unchanged from the handler to the script.
type Report struct {
	Breaker string
	Caller
	Presence Presence
	// Sequence makes a client's resend count once. With neither it nor a Permit, a report always counts.
	Sequence int64
	// Generation is the one the calls were admitted in; empty if unknown.
	Generation string

	Outcomes
	Latency Latency
	// Kinds are those of Failures and of Shadowed.Failures.
	Kinds    Kinds
	Shadowed Shadowed
	// Young is how many of the caller's running calls are young; see [Counts.WithoutYoung].
	Young int64
	// CutOff says that the caller's local circuit has stopped its calls.
	CutOff bool
	// Trial is the part of the outcomes that one step of an adaptive breaker admitted.
	Trial *Trial
	// Overdue counts calls that succeeded after they had been counted as hung.
	Overdue int64

	// Permit is the id of the permit or lease that a single outcome answers,
	// and Serial the permit's number among its instance's.
	Permit string
	Serial int64
	// Took is a single outcome's duration, which the script judges against slow_call and hang_after.
	Took int64
}

// PermitRequest asks whether one call may go ahead.
type PermitRequest struct {
	Breaker string
	Caller
	// ID names the lease, should the call be a probe.
	ID string
	// SelfCounting marks a client that reports its own starts and refusals, and asks only for probes.
	SelfCounting bool
}

// Decision answers a PermitRequest. In shadow mode a call is allowed although it has a Reason.
type Decision struct {
	Allowed, Probe bool
	Reason         Reason
	RetryAfter     int64
	// Serial numbers the calls admitted for one instance.
	Serial int64
}
