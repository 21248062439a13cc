package state

// DeclarationHold is how long a policy set in code outlives the last instance that declared it.
const DeclarationHold = minute

// Fleet is one breaker as the store holds it.
type Fleet struct {
	State      State
	Generation string
	Since      int64
	// EndsAt is when the cooldown, the dependency's Retry-After or the override ends; 0 is never.
	EndsAt    int64
	DownSince int64
	// Cooldown is the latest cooldown before jitter.
	Cooldown int64
	// Ramp is the length of the ramp that began at Since, while it lasts.
	Ramp int64

	Window Window
	// Run is the number of failures in a row.
	Run, RunSince  int64
	Leases         []Lease
	ProbeSuccesses int64

	// Forced marks an override, which began at Since and ends at EndsAt.
	Forced bool
	Note   Note

	// Declared is the policy from application code that is in force, and Conflict one that lost to it.
	Declared, Conflict     Layer
	DeclaredAt, ConflictAt int64
	Live                   Layer
	// File is the config file's policy for this name, which the replica supplies.
	File Layer

	Members    []Member
	Learned    Learned
	Controller Controller
}

// Lease is permission for one probe in window mode. It holds a slot until it expires.
type Lease struct {
	ID       string
	Instance string
	Expires  int64
}

// Controller is what operators are shown of adaptive mode's controller. Its rates are calls a second.
type Controller struct {
	// Rate is what the fleet is held to, and is 0 while the circuit is closed. Why is the sign that last cut it.
	Rate float64 `json:"rate"`
	Why  Cause   `json:"why"`
}

// Policy resolves the layers.
func (f *Fleet) Policy() Policy { return Resolve(f.Declared, f.File, f.Live) }

// Due reports whether time alone has changed the breaker by now.
func (f *Fleet) Due(now int64) bool {
	return f.EndsAt > 0 && now >= f.EndsAt || f.Ramp > 0 && now >= f.Since+f.Ramp
}

// Foresee makes, in f alone, the changes that the next script will make because time has passed.
// It is for showing a breaker without running a script.
func (f *Fleet) Foresee(now int64) {
	switch {
	case f.EndsAt == 0 || now < f.EndsAt:
	case f.Forced:
		f.foreseeRelease(now)
	case f.Controller.Rate == 0:
		f.foreseeMove(now, HalfOpen)
	}
	if now >= f.Since+f.Ramp {
		f.Ramp = 0
	}
}

func (f *Fleet) foreseeMove(now int64, to State) {
	if to == Closed {
		f.DownSince, f.Window, f.Run = 0, nil, 0
	} else if f.State == Closed {
		f.DownSince = now
	}
	f.State, f.Since, f.EndsAt, f.Ramp, f.Leases, f.ProbeSuccesses, f.Controller.Rate = to, now, 0, 0, nil, 0, 0
}

func (f *Fleet) foreseeRelease(now int64) {
	if f.Forced, f.Note = false, (Note{}); f.State == Open {
		f.foreseeMove(now, HalfOpen)
	} else {
		f.foreseeMove(now, Closed)
	}
}

// Caller identifies who asks or reports.
type Caller struct {
	Instance string
	// Client identifies a process that reports in batches. Stream numbers the stream
	// that it holds open, and is 0 if the service cannot tell that it is connected.
	Client string
	Stream int64
}

// Report is an entry with its sender. It goes unchanged from the handler to the script.
type Report struct {
	Entry
	Caller
	// Left marks a replica's word that the caller's stream has ended: it broke, or the client Exited.
	Left, Exited bool
	// Sequence makes a client's resend count once. With neither it nor a Permit, a report always counts.
	Sequence int64
	// Serial is the number of a REST caller's permit among its instance's.
	Serial int64
	// Took is a single outcome's duration, which the script judges against slow_call and hang_after.
	Took int64
	Pool Pool
}

// Pool is what a replica says of the healthy clients whose reports it adds up.
type Pool struct {
	// Is marks the pool's own report. It stands for so many Clients, of which so many are Voters.
	Is      bool  `json:"is,omitempty"`
	Clients int64 `json:"clients,omitempty"`
	Voters  int64 `json:"voters,omitempty"`
	// On a client's report, Joins asks that it go into a pool if it has no trouble, and Leaves says that it was in one.
	Joins  bool `json:"joins,omitempty"`
	Leaves bool `json:"leaves,omitempty"`
}

// PermitRequest asks whether one call may go ahead.
type PermitRequest struct {
	Breaker  string
	Instance string
	// Policy is as in an [Entry].
	Policy   *Layer
	Priority Priority
	Cost     int64
	// ID names the permit.
	ID string
	// SelfCounting marks a caller that reports its own starts and refusals.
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
