package reference

import "github.com/breakerd/breakerd/internal/state"

// quietHearing is how long members that have made no call may yet be heard from, once an instance has cut itself off.
const quietHearing = 3 * second

// Report counts the reports in order, then acts on them.
func (f *Fleet) Report(s *state.Step, reports ...state.Report) {
	timed := state.Latency{}
	for _, r := range reports {
		if r.Presence == state.Disconnected || r.Presence == state.Exited {
			f.leave(s, &r)
			continue
		}
		f.take(s, r)
		for bucket, calls := range r.Latency {
			timed[bucket] += calls
		}
	}
	f.time(s, timed)
	if f.Forced {
		return
	}
	if epoch := f.Epoch; adaptive(s) {
		f.Steer(s)
		f.afterMove(epoch)
	}
	if f.State == state.Closed && adaptive(s) {
		f.checkAlarm(s)
	} else if f.State == state.Closed {
		f.checkRules(s)
	}
}

func (f *Fleet) take(s *state.Step, r state.Report) {
	m := f.arrive(s, r.Caller, r.Presence == state.Idle)
	if r.Declares != nil {
		f.declare(s, m, r.Caller, len(m.Window) > 0 || r.Started+r.Finished()+r.Ignored+r.Refused+r.Stale > 0, r.Presence == state.Idle)
	}
	if hang := s.Policy[state.HangAfter]; hang > 0 && r.Took >= hang {
		r.Failures, r.Successes, r.Ignored = r.Finished()+r.Ignored, 0, 0
		r.Run = r.Failures
	}
	if slow := s.Policy[state.SlowCall]; slow > 0 && r.Took >= slow {
		r.Slow = r.Finished()
	}
	if adaptive(s) {
		f.noteDemand(s, &r)
	}
	switch lease := f.FindLease(r.Permit); {
	case lease >= 0 && !f.Admits():
		f.save(m)
		f.settle(s, f.Leases[lease], r.Outcomes)
		if m.kept {
			m, _ = f.find(m.instance)
		}
	case f.Admits() && (lease >= 0 || r.Generation == "" || r.Generation == f.Generation):
		f.dropLease(r.Permit)
		f.countReport(s, m, &r)
	default:
		f.Window.Add(s.Now, s.Policy[state.WindowLength], r.AsStale())
	}
	f.cast(s, m)
}

// tally counts a member's outcomes. They are stale if the circuit admits no calls.
func (f *Fleet) tally(s *state.Step, m *member, o state.Outcomes) {
	f.Record(s, o)
	o.Refused, o.Stale = 0, 0
	m.Window.Add(s.Now, s.Policy[state.WindowLength], o.Counts)
	if o.Successes > 0 {
		f.GoodReports++
		m.FailingFrom = 0
	}
	if m.FailingFrom == 0 && o.Extend(0) > 0 {
		m.FailingFrom = f.GoodReports + 1
	}
}

func (f *Fleet) countReport(s *state.Step, m *member, r *state.Report) {
	f.tally(s, m, r.Outcomes)
	switch {
	case r.Client != "":
		m.Young, m.CutOff = r.Young, r.CutOff
	case r.Serial > 0:
		m.Young = max(0, min(m.Young, m.Permits-r.Serial))
	default:
		m.Young = 0
	}
	if r.CutOff && f.cutOffAt == 0 {
		f.cutOffAt = s.Now
	}
	if adaptive(s) {
		f.weigh(s, m, r.Outcomes, r.Trial)
	}
}

func (f *Fleet) hasQuorum(s *state.Step, mark state.Mark, voters, percent int64) bool {
	switch failing := f.count(s, mark); {
	case percent == 0:
		return true
	case failing*100 <= percent*voters:
		return false
	case failing-f.count(s, mark, state.MarkDeparted) >= 2:
		return true
	}
	connected := f.count(s, mark, state.MarkConnected)
	return f.count(s, state.MarkHolder) <= connected && (connected == 0 || s.Now >= f.rejoinedAt)
}

func (f *Fleet) agreed(s *state.Step, mark state.Mark, evidence *state.Evidence) bool {
	evidence.FailingMembers, evidence.Members = f.count(s, mark), f.count(s, state.MarkVoter)
	return f.hasQuorum(s, mark, evidence.Members, s.Policy[state.QuorumPercent])
}

func (f *Fleet) areCutOff(s *state.Step, evidence *state.Evidence) bool {
	if f.cutOffAt == 0 || f.count(s, state.MarkCutOff) == 0 {
		f.cutOffAt = 0
		return false
	}
	voters, percent := state.MarkVoter, s.Policy[state.QuorumPercent]
	if s.Now-f.cutOffAt >= quietHearing {
		voters = state.MarkCaller
	}
	if percent == 0 {
		percent = 50
	}
	evidence.FailingMembers, evidence.Members = f.count(s, state.MarkCutOff), f.count(s, voters)
	return s.Now >= f.rejoinedAt && f.hasQuorum(s, state.MarkCutOff, evidence.Members, percent)
}

// rejoining reports whether the members of a lost breaker are still on their way back, and some calls succeed.
func (f *Fleet) rejoining(s *state.Step, successes int64) bool {
	return s.Now < f.rejoinedAt && s.Policy[state.QuorumPercent] > 0 && successes > 0
}

func (f *Fleet) checkRules(s *state.Step) {
	sum := f.Window.Sum(s.Now, s.Policy[state.WindowLength]).WithoutYoung(f.young(s))
	for _, rule := range state.Rules {
		evidence := rule.Evidence(&f.Circuit, sum)
		if rule.Met(&f.Circuit, s, sum) && !f.rejoining(s, sum.Successes) && f.agreed(s, rule.Mark, &evidence) {
			f.Trip(s, rule.Cause, evidence)
			return
		}
	}
	if evidence := (state.Evidence{Calls: sum.Volume(), Failures: sum.Failures, Slow: sum.Slow}); f.areCutOff(s, &evidence) {
		f.Trip(s, state.ByCutOff, evidence)
	}
}
