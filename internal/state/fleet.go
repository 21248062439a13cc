package state

// DeclarationHold is how long a policy set in code outlives its last mention.
const DeclarationHold = minute

// Fleet is one breaker as the store holds it. Start from [NewFleet].
type Fleet struct {
	Circuit

	// Forced marks an override, which began at Since and ends at EndsAt.
	Forced bool
	Note   Note

	Declared, Conflict     Layer
	DeclaredAt, ConflictAt int64
	Live                   Layer
	// File is not stored with the breaker; the replica supplies it.
	File Layer

	Members    map[string]Member
	MaxMembers int
	SweepAt    int64
	// GoodReports counts reports that held a success; Strikes, failed and lapsed probes.
	GoodReports, Strikes int64
	// ProbeAt is when a probe was last settled.
	ProbeAt int64
}

// NewFleet returns a closed, empty breaker.
func NewFleet(now int64, generation string, maxMembers int) *Fleet {
	return &Fleet{Circuit: NewCircuit(now, generation), Members: map[string]Member{}, MaxMembers: maxMembers}
}

// Policy resolves the layers.
func (f *Fleet) Policy() Policy { return Resolve(f.Declared, f.File, f.Live) }

// Caller identifies who asks or reports.
type Caller struct {
	Instance string
	// Declares is the policy in the caller's code; nil if it has no opinion.
	Declares *Layer
}

// Report is one caller's outcomes for one breaker.
type Report struct {
	Caller
	Outcomes
	// Generation is the one the calls were admitted in; empty if unknown.
	Generation string
	// Permit is the id of the permit or lease that a single outcome answers.
	Permit string
	// Took is a single outcome's duration, judged here against slow_call.
	Took int64
}

// Decision answers a request for a permit. In shadow mode a call is allowed
// although it has a Reason.
type Decision struct {
	Allowed, Probe bool
	Reason         Reason
	RetryAfter     int64
}

// Advance resolves the policy into s and makes the changes that are due.
// Every operation begins with it.
func (f *Fleet) Advance(s *Step) {
	s.Policy = f.Policy()
	if f.Forced && f.EndsAt > 0 && s.Now >= f.EndsAt {
		f.endOverride(s, OverrideExpired, Note{})
	}
	f.Circuit.Advance(s)
}

// Due reports whether Advance would change anything at now.
func (f *Fleet) Due(now int64) bool {
	return f.EndsAt > 0 && now >= f.EndsAt || f.Ramp > 0 && now >= f.Since+f.Ramp
}

// Report counts the reports in order, then checks the rules.
func (f *Fleet) Report(s *Step, reports ...Report) {
	f.sweep(s)
	for _, r := range reports {
		f.greet(s, r.Caller)
		if slow := s.Policy[SlowCall]; slow > 0 && r.Took >= slow {
			r.Slow = r.Finished()
		}
		if i := f.findLease(r.Permit); i >= 0 {
			f.settle(s, f.Leases[i], r.Outcomes)
		} else {
			f.count(s, r)
		}
	}
	if !f.Forced {
		f.check(s, func(rule Cause, evidence *Evidence) bool { return f.hasQuorum(s, rule, evidence) })
	}
}

func (f *Fleet) count(s *Step, r Report) {
	if f.State != Closed || r.Generation != "" && r.Generation != f.Generation {
		f.Record(s, Outcomes{Counts: r.AsStale()})
		return
	}
	f.Record(s, r.Outcomes)
	if r.Successes > 0 {
		f.GoodReports++
	}
	f.editMember(r.Instance, func(m *Member) {
		r.Refused, r.Stale = 0, 0
		m.Window.add(s.Now, s.Policy[WindowLength], r.Counts)
		if r.Successes > 0 {
			m.FailingFrom = 0
		}
		if m.FailingFrom == 0 && r.extend(0) > 0 {
			m.FailingFrom = f.GoodReports + 1
		}
	})
}

func (f *Fleet) settle(s *Step, lease Lease, o Outcomes) {
	f.ProbeAt = s.Now
	if o.failsProbe(&s.Policy) {
		f.strike(lease.Instance)
	} else if o.Successes > 0 {
		f.editMember(lease.Instance, func(m *Member) { m.Strike, m.FailingFrom = 0, 0 })
	}
	f.Settle(s, lease.ID, o)
}

// greet renews the caller's membership and weighs its declaration.
func (f *Fleet) greet(s *Step, caller Caller) {
	f.editMember(caller.Instance, func(m *Member) { m.SeenAt = s.Now })
	if caller.Declares == nil {
		return
	}
	declared := *caller.Declares
	if declared != f.Declared && !f.Declared.IsZero() {
		if s.Now-f.DeclaredAt < DeclarationHold {
			f.Conflict, f.ConflictAt = declared, s.Now
			return
		}
		f.note(s, PolicyDeclared, Note{})
		f.Conflict, f.ConflictAt = Layer{}, 0
	}
	f.Declared, f.DeclaredAt = declared, s.Now
	s.Policy = f.Policy()
}

func (f *Fleet) note(s *Step, cause Cause, note Note) {
	s.Events = append(s.Events, Event{At: s.Now, From: f.State, To: f.State, Cause: cause, Note: note})
}

// Permit decides one call, and leases a probe under id if one is wanted. It
// counts the call unless the caller does so itself.
func (f *Fleet) Permit(s *Step, caller Caller, id string, selfCounting bool) Decision {
	f.sweep(s)
	f.greet(s, caller)
	d := f.decide(s, caller.Instance, id)
	switch {
	case selfCounting || d.Probe:
	case d.Reason != "":
		f.count(s, Report{Caller: caller, Outcomes: Outcomes{Counts: Counts{Refused: 1}}})
	default:
		f.count(s, Report{Caller: caller, Outcomes: Outcomes{Counts: Counts{Started: 1}}})
	}
	d.Allowed = d.Reason == "" || s.Policy[Shadow] != 0 && !f.Forced
	return d
}

func (f *Fleet) decide(s *Step, instance, id string) Decision {
	switch {
	case f.State == Closed && s.Random >= RampShare(f.Ramp, f.Since+f.Ramp-s.Now):
		return Decision{Reason: RefusedRamp, RetryAfter: RampRetry(f.Ramp)}
	case f.State == Closed:
		return Decision{}
	case f.Forced && f.EndsAt == 0:
		return Decision{Reason: RefusedForced, RetryAfter: s.Policy[Cooldown]}
	case f.Forced:
		return Decision{Reason: RefusedForced, RetryAfter: f.EndsAt - s.Now}
	case f.State == Open:
		return Decision{Reason: RefusedOpen, RetryAfter: f.EndsAt - s.Now}
	}
	for i, lease := range f.Leases {
		if !lease.Lapsed && lease.Expires <= s.Now {
			f.Leases[i].Lapsed = true
			f.strike(lease.Instance)
		}
	}
	wait := f.ProbeIn(s.Now, s.Policy[Probes])
	if wait == 0 {
		wait = f.headStart(s, instance)
	}
	if wait > 0 {
		return Decision{Reason: RefusedProbing, RetryAfter: min(wait, maxRetryHint)}
	}
	f.Grant(s, id, instance)
	return Decision{Probe: true}
}

// Force sets an override that lasts for length, or for ever if that is 0.
func (f *Fleet) Force(s *Step, to State, length int64, note Note) {
	if f.Forced && f.State == to {
		f.note(s, Forced, note)
	} else {
		f.move(s, Event{To: to, Cause: Forced, Note: note})
	}
	f.Forced, f.Note, f.EndsAt = true, note, 0
	if length > 0 {
		f.EndsAt = s.Now + length
	}
}

// Release ends the override, if there is one.
func (f *Fleet) Release(s *Step, note Note) {
	if f.Forced {
		f.endOverride(s, Released, note)
	}
}

func (f *Fleet) endOverride(s *Step, cause Cause, note Note) {
	f.Forced, f.Note = false, Note{}
	if f.State == Open {
		f.AwaitProbe(s, cause, note)
	} else {
		f.Reset(s, cause, note)
	}
}

// Edit patches the live layer, or an empty one if replace is set.
func (f *Fleet) Edit(s *Step, patch Patch, replace bool, note Note) {
	live := f.Live
	if replace {
		live = Layer{}
	}
	if live = patch.Apply(live); live != f.Live {
		f.Live = live
		f.note(s, PolicyEdited, note)
	}
}
