package state

// FullShare is every call. Shares are in parts per million.
const FullShare = 1_000_000

// Trial is the calls that one step of an adaptive breaker admitted. A slow call is among the Failures.
type Trial struct {
	Step      int64 `json:"step"`
	Started   int64 `json:"started,omitempty"`
	Successes int64 `json:"successes,omitempty"`
	Failures  int64 `json:"failures,omitempty"`
	// Run is the number of failures since the last of the successes.
	Run int64 `json:"failure_run,omitempty"`
}

// Trial returns the outcomes as evidence for a step.
func (o *Outcomes) Trial(step int64) Trial {
	bad := min(o.Finished(), o.Failures+o.Slow)
	t := Trial{Step: step, Started: o.Started, Successes: o.Finished() - bad, Failures: bad, Run: o.Run}
	if t.Successes == 0 {
		t.Run = bad
	}
	return t
}

// Append adds calls of the same step that came later.
func (t *Trial) Append(later Trial) {
	if later.Successes > 0 {
		t.Run = 0
	}
	t.Started, t.Successes, t.Failures, t.Run = t.Started+later.Started, t.Successes+later.Successes, t.Failures+later.Failures, t.Run+later.Run
}

// Excess returns a running sum of how far failures are ahead of percent, once
// this trial is added. It is floored at zero, and counted in hundredths of a call.
func (t *Trial) Excess(before, percent int64) int64 {
	if percent == 0 { // the rule is off
		return 0
	}
	weight := max(1, 100-percent)
	return max(0, before+(t.Failures-t.Run)*weight-t.Successes*percent) + t.Run*weight
}

// Throttle is the memory of adaptive mode's controller; docs/adaptive.md explains
// it, and scripts/lua/lib/throttle.lua is its twin. A step is the time between
// two changes of the share.
type Throttle struct {
	// Share is the share of calls admitted, and is 0 while the circuit is closed.
	Share        int64
	Step, StepAt int64
	// Looking is 1 while an open circuit admits more than its trickle, because a call succeeded.
	Looking int64
	// PauseUntil holds back the trickle, for a Retry-After.
	PauseUntil int64

	// Ahead and Behind are how far this step's failures have run ahead of failure_percent,
	// and behind it. Each is floored at zero, and counted in hundredths of a call.
	Ahead, Behind       int64
	Successes, Failures int64
	Run                 int64
	// The calls since AheadAt, when Ahead left zero.
	AheadAt, RecentStarted, RecentSuccesses, RecentFailures int64

	// Ceiling is a share that overloaded the dependency at CeilingAt, and Worked a lower one that did not.
	Ceiling, CeilingAt, Worked int64
	// Setbacks counts the times in a row that a share near the ceiling failed, and Gains the steps taken past it.
	Setbacks, Gains int64
	// Served is the successes of the steps climbed since the last cut.
	Served int64

	// Demand is the calls made or refused in 1,000 seconds, as of OfferedAt. Offered counts those since.
	Demand, Offered, OfferedAt int64
	// WokeAt is when calls last began again after a silence.
	WokeAt int64
}

const (
	// evenCall is the weight of one call in Ahead or Behind, when failure_percent is 50.
	evenCall = 50
	// A closed circuit is cut when failures are this many calls ahead, or this many in a row.
	// Both grow with the demand, since a busier fleet meets rarer streaks of bad luck.
	aheadToCut = 10
	runToCut   = 9
	// The calls ahead that end a closer look, and that cut a step which has just begun.
	aheadToGiveUp = 2
	aheadToFall   = 3
	// The calls behind that confirm a closer look, that earn a step up, and that close the circuit.
	behindToBelieve = 2
	behindToClimb   = 4
	behindToClose   = 8

	// lookRate is the calls in 1,000 seconds that a closer look admits, at least.
	lookRate = 8000
	// Under promptRate calls in 1,000 seconds, clients report each outcome at once.
	promptRate = 200_000
	// trickleScale makes the trickle 0.7 × sqrt(calls a second / seconds of outage).
	trickleScale = 0.7e9
	// The trickle stops thinning after this long.
	longestOutage = 10 * minute
	longestPause  = minute

	// A climb that served this many calls before it failed has found a ceiling, not a lucky streak.
	servedForCeiling = 10
	ceilingMemory    = 15 * second
	// Near a ceiling each step lasts at least this long, since an overload takes time to show.
	settleTime     = second
	longestSettle  = 6 * second
	cautiousGrowth = 15

	demandPeriod = 2 * second
	// Silence is how long without a call makes what an open circuit knows out of date.
	Silence = minute
)

// Begin starts a step.
func (t *Throttle) Begin(now, share int64) {
	t.Share, t.Step, t.StepAt, t.Looking, t.PauseUntil = share, t.Step+1, now, 0, 0
	t.Ahead, t.Behind, t.Successes, t.Failures, t.Run = 0, 0, 0, 0, 0
	t.AheadAt, t.RecentStarted, t.RecentSuccesses, t.RecentFailures = 0, 0, 0, 0
}

func (t *Throttle) forgetCeiling() {
	t.Ceiling, t.CeilingAt, t.Worked, t.Setbacks, t.Gains, t.Served = 0, 0, 0, 0, 0, 0
}

// Offer counts calls that were made or refused, toward the demand.
func (t *Throttle) Offer(now, calls int64) {
	switch {
	case calls == 0:
		return
	case t.OfferedAt == 0:
		t.OfferedAt = now
	case now >= t.SilentAt():
		t.WokeAt = now
	}
	t.Offered += calls
	t.ReviewDemand(now)
}

// SilentAt is when the demand counts as gone, unless more calls come.
func (t *Throttle) SilentAt() int64 { return t.OfferedAt + Silence }

// ReviewDemand ends the period in which calls are being counted, if it is long enough.
func (t *Throttle) ReviewDemand(now int64) {
	if elapsed := now - t.OfferedAt; elapsed >= demandPeriod && (t.Offered >= 10 || elapsed >= 5*demandPeriod) {
		// The longer the period, the less the old estimate matters.
		t.Demand = (t.Offered*1000*second + t.Demand*demandPeriod) / (elapsed + demandPeriod)
		t.Offered, t.OfferedAt = 0, now
	}
}

// DemandAt is the calls made or refused in 1,000 seconds. It follows a rise at once, and a fall by the period.
func (t *Throttle) DemandAt(now int64) int64 {
	if now >= t.SilentAt() {
		return 1
	}
	return max(1, t.Demand, t.Offered*1000*second/max(now-t.OfferedAt, demandPeriod))
}

// rate is the calls admitted in 1,000 seconds.
func (t *Throttle) rate(now int64) int64 {
	if t.Share == 0 {
		return t.DemandAt(now)
	}
	return int64(float64(t.DemandAt(now)) * float64(t.Share) / FullShare)
}

// Prompt reports whether so few calls are admitted that each outcome is worth a report.
func (t *Throttle) Prompt(now int64) bool { return t.Share > 0 && t.rate(now) < promptRate }

// Observe adds calls that the present step admitted.
func (t *Throttle) Observe(s *Step, trial Trial) {
	percent := s.Policy[FailurePercent]
	weight := max(1, 100-percent)
	t.Successes, t.Failures = t.Successes+trial.Successes, t.Failures+trial.Failures
	t.Behind = max(0, t.Behind+trial.Successes*percent-trial.Failures*weight)
	if trial.Successes > 0 {
		t.Run = 0
	}
	t.Run += trial.Run
	before := t.Ahead
	t.Ahead = trial.Excess(before, percent)
	// Where the successes wiped out the sum, only the failures after them are recent.
	wiped := trial.Successes > 0 && t.Ahead == trial.Run*weight
	if wiped {
		trial = Trial{Started: trial.Run, Failures: trial.Run}
	}
	if wiped || before == 0 {
		t.AheadAt, t.RecentStarted, t.RecentSuccesses, t.RecentFailures = s.Now, 0, 0, 0
	}
	t.RecentStarted += trial.Started
	t.RecentSuccesses += trial.Successes
	t.RecentFailures += trial.Failures
}

// doublings is how many times the demand has doubled past one call a second.
func (t *Throttle) doublings(now int64) (n int64) {
	for demand := t.DemandAt(now); demand >= 2000; demand /= 2 {
		n++
	}
	return n
}

// failing reports whether the step's failures are more than bad luck. They must be
// ahead by so many calls, and by a tenth of a second's, which a busy fleet loses to a hiccup.
func (t *Throttle) failing(s *Step, calls int64) bool {
	percent, hiccup := s.Policy[FailurePercent], t.rate(s.Now)/10_000
	run := (runToCut + t.doublings(s.Now)*3/5) * max(evenCall, percent) / evenCall
	// Failures often come sooner than successes, so the calls still running get their chance.
	heard := t.RecentFailures*100 >= percent*t.RecentStarted || s.Now-t.AheadAt >= s.Hang
	return percent > 0 && heard && (t.Ahead >= evenCall*max(calls, hiccup) || t.Run >= max(run, hiccup))
}

// noise is how many calls ahead bad luck can put a long step.
func (t *Throttle) noise(now int64) int64 { return aheadToCut + t.doublings(now)*4/5 }

// Alarmed reports whether a closed circuit's calls are failing enough to cut the share.
func (t *Throttle) Alarmed(s *Step) bool { return t.failing(s, t.noise(s.Now)) }

// Evidence returns the calls that raised the alarm.
func (t *Throttle) Evidence() Evidence {
	return Evidence{Calls: t.RecentSuccesses + t.RecentFailures, Failures: t.RecentFailures}
}
