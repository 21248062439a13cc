package state

import "strconv"

const (
	// Below this many calls a second a ramp would only refuse calls for nothing.
	rampMinRate = 10
	rampFloor   = RandomRange / 10
	// MaxRetryHint caps the wait suggested when admission may resume at any moment.
	MaxRetryHint = second
)

// Circuit is the state machine. Start from [NewCircuit].
type Circuit struct {
	State       State
	Generation  string
	Transitions int64
	// Epoch counts the times the window was emptied.
	Epoch int64
	Since int64
	// EndsAt is when the cooldown or the override ends; 0 is never.
	EndsAt    int64
	DownSince int64
	// Cooldown is the latest cooldown before jitter. A trip before HealthyAt grows it.
	Cooldown  int64
	HealthyAt int64
	// Ramp is the length of the ramp that began at Since, while it lasts.
	Ramp int64
	// Busy records that traffic at the trip was enough for a ramp.
	Busy bool

	Window                   Window
	Run, RunSince            int64
	RetryAfter, RetryAfterAt int64

	Leases         []Lease
	ProbeSuccesses int64

	// Throttle is used in adaptive mode, in place of the cooldown and the ramp.
	Throttle Throttle
}

// NewCircuit returns a closed, empty circuit.
func NewCircuit(now int64, generation string) Circuit {
	return Circuit{State: Closed, Since: now, Generation: generation}
}

// Outcomes is what a caller saw since it last reported.
type Outcomes struct {
	Counts
	// Run is the number of failures since the last of the successes.
	Run        int64 `json:"failure_run"`
	RetryAfter int64 `json:"retry_after_ms"`
}

// Append adds outcomes that came later.
func (o *Outcomes) Append(later Outcomes) {
	o.Add(later.Counts)
	o.Run = later.Extend(o.Run)
	o.RetryAfter = max(o.RetryAfter, later.RetryAfter)
}

// Extend returns the length of a run of failures once these outcomes have followed it.
func (o *Outcomes) Extend(run int64) int64 {
	if o.Successes > 0 {
		return o.Run
	}
	return run + o.Failures
}

// Move is the only function that changes the state.
func (c *Circuit) Move(s *Step, e Event) {
	e.At, e.From, e.Shadow = s.Now, c.State, s.Policy[Shadow] != 0 && !e.Cause.ByOperator()
	s.Events = append(s.Events, e)
	if e.To == Closed {
		c.DownSince, c.Busy = 0, false
		c.Window, c.Run, c.RunSince, c.RetryAfter, c.RetryAfterAt = nil, 0, 0, 0, 0
		c.Epoch++
	} else if c.State == Closed {
		c.DownSince = s.Now
		c.Busy = isBusy(c.Window.Sum(s.Now, s.Policy[WindowLength]).Volume(), s.Policy[WindowLength])
	}
	c.Transitions++
	c.Generation = s.Token + strconv.FormatInt(c.Transitions, 10)
	c.State, c.Since = e.To, s.Now
	c.EndsAt, c.Ramp, c.Leases, c.ProbeSuccesses = 0, 0, nil, 0
	c.Throttle.Begin(s.Now, 0)
}

func isBusy(calls, span int64) bool { return calls*second >= rampMinRate*span }

// Advance makes the changes that only need time to pass.
func (c *Circuit) Advance(s *Step) {
	if c.State == Open && c.Throttle.Share == 0 && c.EndsAt > 0 && s.Now >= c.EndsAt {
		c.Move(s, Event{To: HalfOpen, Cause: CooldownEnded})
	}
	if s.Now >= c.Since+c.Ramp {
		c.Ramp = 0
	}
}

// Reset closes and empties the circuit, and forgets its backoff.
func (c *Circuit) Reset(s *Step, cause Cause, note Note) {
	c.Move(s, Event{To: Closed, Cause: cause, Note: note})
	c.Cooldown, c.HealthyAt = 0, 0
	c.Throttle.forgetCeiling()
}

// AwaitProbe makes the circuit half-open, whatever it was.
func (c *Circuit) AwaitProbe(s *Step, cause Cause, note Note) {
	c.Move(s, Event{To: HalfOpen, Cause: cause, Note: note})
}

// Admits reports whether calls other than leased probes are made in this state.
func (c *Circuit) Admits() bool { return c.State == Closed || c.Throttle.Share > 0 }

// Record counts outcomes. They are stale if the circuit admits no calls.
func (c *Circuit) Record(s *Step, o Outcomes) {
	if !c.Admits() {
		o = Outcomes{Counts: o.AsStale()}
	}
	c.Window.Add(s.Now, s.Policy[WindowLength], o.Counts)
	if o.Successes > 0 || c.Run == 0 && o.Failures > 0 {
		c.RunSince = s.Now
	}
	if c.Run = o.Extend(c.Run); c.Run == 0 {
		c.RunSince = 0
	}
	c.NoteRetryAfter(s, o.RetryAfter)
}

// NoteRetryAfter keeps the longest recent wait that the dependency asked for.
func (c *Circuit) NoteRetryAfter(s *Step, wait int64) {
	if wait > 0 && wait >= c.cooldownFloor(s) {
		c.RetryAfter, c.RetryAfterAt = wait, s.Now
	}
}

func (c *Circuit) cooldownFloor(s *Step) int64 {
	if c.RetryAfterAt <= s.Now-s.Policy[WindowLength] {
		return 0
	}
	return c.RetryAfter
}

// Trip opens the circuit for a cooldown.
func (c *Circuit) Trip(s *Step, cause Cause, evidence Evidence) {
	p := &s.Policy
	base := p[Cooldown]
	if c.State == HalfOpen || s.Now < c.HealthyAt {
		base = min(max(base, c.Cooldown*max(100, p[Backoff])/100), p.cooldownCap())
	}
	spread := base * p[JitterPercent] / 100
	low, high := max(1, base-spread), min(base+spread, p.cooldownCap())
	wait := max(low+(high-low)*s.Random/RandomRange, min(c.cooldownFloor(s), p.cooldownCap()))
	c.Move(s, Event{To: Open, Cause: cause, Evidence: evidence, Cooldown: wait})
	c.Cooldown, c.EndsAt, c.RetryAfter, c.RetryAfterAt = base, s.Now+wait, 0, 0
}

func (c *Circuit) recover(s *Step) {
	window, outage := s.Policy[WindowLength], s.Now-c.DownSince
	var ramp int64
	if c.Busy || isBusy(c.Window.Sum(s.Now, window).Refused, min(window, outage)) {
		ramp = min(s.Policy[Ramp], outage)
	}
	c.Move(s, Event{To: Closed, Cause: ProbeSucceeded})
	c.Ramp, c.HealthyAt = ramp, s.Now+ramp+window
}

// RampShare is the share of calls, out of RandomRange, admitted with left of a ramp to go.
func RampShare(length, left int64) int64 {
	if left <= 0 {
		return RandomRange
	}
	return RandomRange - (RandomRange-rampFloor)*left/length
}

// RampRetry is how long a call refused by a ramp should wait.
func RampRetry(length int64) int64 { return min(max(1, length/10), MaxRetryHint) }
