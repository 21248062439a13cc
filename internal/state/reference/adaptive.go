package reference

import (
	"maps"
	"math"

	"github.com/breakerd/breakerd/internal/state"
)

// These are explained in scripts/lua/lib/adaptive.lua and latency.lua.
const (
	steadyEnough  = 5
	steadyCap     = 40
	steadyStride  = 4
	troubleMemory = 10 * second
	aloneEnough   = 8
	aloneStride   = 2
	rareSuccess   = 10 * second

	latencyPeriod = 5 * minute
	reviewEvery   = 10 * second
	enoughCalls   = 30
)

// health is what tells a failing dependency from sick instances.
type health struct {
	troubleAt, alarmAt, steady int64
	successes, successAt       int64
}

func (f *Fleet) successIsFresh(s *state.Step) bool {
	return s.Now-f.health.successAt < max(2*second, 10_000*second/f.Throttle.DemandAt(s.Now))
}

func (f *Fleet) noteDemand(s *state.Step, r *state.Report) {
	calls := r.Started
	if r.Stream == 0 && (r.Permit == "" || r.Client != "") {
		calls = max(calls, r.Finished())
	}
	f.Throttle.Offer(s.Now, calls+r.Refused)
	if r.Overdue > 0 && s.Policy[state.HangAfter] == 0 {
		f.Learned.Raise(s.Now, s.Hang)
		f.resolve(s)
		f.Throttle.Observe(s, state.Trial{Successes: r.Overdue})
	}
}

func (f *Fleet) weigh(s *state.Step, m *member, o state.Outcomes, trial *state.Trial) {
	t, h, own := &f.Throttle, &f.health, o.Trial(f.Throttle.Step)
	own.Started -= o.Ignored
	alone := false
	if o.Finished() > 0 {
		m.Ahead = min(own.Excess(m.Ahead, s.Policy[state.FailurePercent]), maxAhead)
		h.followSteadiness(s, m, own)
		alone = f.failsAlone(s, m, own)
	}
	if trial == nil {
		trial = &own
	}
	if !alone && trial.Step == t.Step {
		t.Observe(s, *trial)
		t.RecentStarted = max(0, t.RecentStarted)
	}
	if t.Ahead > 0 && h.troubleAt == 0 {
		h.troubleAt = s.Now
	} else if t.Ahead+t.Share+f.cutOffAt == 0 && s.Now >= h.alarmAt+troubleMemory {
		h.troubleAt, h.steady = 0, 0
	}
}

func (h *health) followSteadiness(s *state.Step, m *member, own state.Trial) {
	clean := own.Successes > 0 && own.Failures*5 <= own.Successes
	switch {
	case h.troubleAt == 0:
	case clean && (m.CleanAt > h.troubleAt || own.Successes >= steadyStride):
		h.steady = min(h.steady+min(own.Successes, steadyStride), steadyCap)
	case !clean && m.CleanAt >= h.troubleAt:
		h.steady = max(0, h.steady-steadyStride*own.Failures)
	}
	if m.CleanAt = 0; clean {
		m.CleanAt = s.Now
	}
}

func (f *Fleet) failsAlone(s *state.Step, m *member, own state.Trial) bool {
	h := &f.health
	others := h.successes - m.SuccessesSeen
	gain := max(0, min(own.Failures, others, aloneStride))
	if f.State == state.Open && f.Throttle.Looking == 0 {
		gain = 1
	}
	if m.FailedAlone += gain; own.Successes > 0 {
		m.FailedAlone, h.successAt = 0, s.Now
	}
	h.successes += own.Successes
	m.SuccessesSeen = h.successes
	return m.FailedAlone >= aloneEnough && (others > 0 || f.successIsFresh(s) || f.Throttle.Share > 0 && s.Now-h.successAt < rareSuccess)
}

func (f *Fleet) checkAlarm(s *state.Step) {
	t := &f.Throttle
	alarmed, evidence := t.Alarmed(s), t.Evidence()
	var cause state.Cause
	if alarmed && !f.rejoining(s, t.Successes) && f.agreed(s, state.MarkFailureRate, &evidence) {
		cause = state.ByFailurePercent
	} else if f.areCutOff(s, &evidence) {
		cause = state.ByCutOff
	}
	if alarmed || cause != "" {
		f.health.alarmAt = s.Now
	}
	switch {
	case cause == "":
	case f.health.steady >= steadyEnough && f.successIsFresh(s):
		t.Begin(s.Now, 0)
	default:
		f.Cut(s, cause, evidence)
	}
}

// latencies holds two periods' histograms.
type latencies struct {
	now, before state.Latency
	at          int64
}

func (f *Fleet) time(s *state.Step, timed state.Latency) {
	l := &f.latencies
	if len(timed) == 0 {
		return
	}
	if s.Now >= l.at+latencyPeriod {
		if l.before = l.now; s.Now >= l.at+2*latencyPeriod {
			l.before = nil
		}
		l.now, l.at = state.Latency{}, s.Now
	}
	for bucket, calls := range timed {
		l.now[bucket] += calls
	}
	if !adaptive(s) || s.Now < f.Learned.ReviewAt {
		return
	}
	both := maps.Clone(l.now)
	for bucket, calls := range l.before {
		both[bucket] += calls
	}
	total := both.Calls()
	if total < enoughCalls {
		return
	}
	bucket := state.LatencyBuckets - 1
	for slower := both[bucket]; slower*100 <= total; slower += both[bucket] {
		bucket--
	}
	f.Learned.Usual = int64(math.Exp2(math.Floor(float64(bucket-1)/state.LatencyBucketsPerDoubling)) / 8)
	f.Learned.Hang, f.Learned.ReviewAt = max(second, 8*f.Learned.Usual), s.Now+reviewEvery
	f.resolve(s)
}
