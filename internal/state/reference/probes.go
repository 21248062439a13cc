package reference

import (
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// Permit decides one call, and leases a probe if one is wanted.
func (f *Fleet) Permit(s *state.Step, request state.PermitRequest) state.Decision {
	request.Client, request.Stream = "", 0
	m := f.arrive(s, request.Caller, false)
	if request.Declares != nil || !request.SelfCounting {
		f.declare(s, m, request.Caller, true, false)
	}
	f.save(m)
	d := f.decide(s, m, &request)
	if !request.SelfCounting {
		f.countPermit(s, m, d)
	}
	f.cast(s, m)
	if d.Reason == "" && !d.Probe {
		d.Serial = m.Permits
	}
	var code state.Layer
	if request.Declares != nil {
		code = *request.Declares
	}
	d.Allowed = d.Reason == "" || state.Resolve(code, f.File, f.Live)[state.Shadow] != 0 && !f.Forced
	return d
}

func (f *Fleet) countPermit(s *state.Step, m *member, d state.Decision) {
	var o state.Outcomes
	if d.Reason != "" {
		o.Refused = 1
	} else if !d.Probe {
		o.Started = 1
	}
	f.tally(s, m, o)
	m.Permits, m.Young = m.Permits+o.Started, m.Young+o.Started
	if adaptive(s) {
		f.Throttle.Offer(s.Now, 1)
		f.weigh(s, m, o, nil)
	}
}

func (f *Fleet) decide(s *state.Step, m *member, request *state.PermitRequest) state.Decision {
	throttled := adaptive(s) && f.Throttle.Share > 0
	switch {
	case f.State == state.Closed && s.Random >= state.RampShare(f.Ramp, f.Since+f.Ramp-s.Now):
		return state.Decision{Reason: state.RefusedRamp, RetryAfter: state.RampRetry(f.Ramp)}
	case f.State == state.Closed:
		return state.Decision{}
	case f.Forced && f.EndsAt == 0:
		return state.Decision{Reason: state.RefusedForced, RetryAfter: s.Policy[state.Cooldown]}
	case f.Forced:
		return state.Decision{Reason: state.RefusedForced, RetryAfter: f.EndsAt - s.Now}
	case throttled && f.State == state.HalfOpen && !request.SelfCounting:
		if s.Random*100 < f.Throttle.Share {
			return state.Decision{}
		}
		return state.Decision{Reason: state.RefusedProbing, RetryAfter: 100}
	case f.State == state.Open && (!throttled || s.Now < f.EndsAt):
		return state.Decision{Reason: state.RefusedOpen, RetryAfter: f.EndsAt - s.Now}
	}
	f.strikeLapsed(s, m)
	wait := f.ProbeIn(s.Now, s.Policy[state.Probes])
	if wait == 0 && !adaptive(s) {
		wait = f.headStart(s, m)
	}
	if wait > 0 {
		return state.Decision{Reason: state.Reason(f.State), RetryAfter: min(wait, state.MaxRetryHint)}
	}
	if f.Grant(s, request.ID, request.Instance); f.State == state.Open && f.Throttle.Looking == 0 {
		f.EndsAt = s.Now + f.ProbeGap(s.Now)
	}
	return state.Decision{Probe: true}
}

func (f *Fleet) strike(m *member) {
	f.Strikes++
	m.Strike = f.Strikes
	f.save(m)
}

func (f *Fleet) strikeLapsed(s *state.Step, asker *member) {
	for i, lease := range f.Leases {
		if lease.Lapsed || lease.Expires > s.Now {
			continue
		}
		f.Leases[i].Lapsed = true
		holder, found := f.find(lease.Instance)
		if !found {
			holder, _ = f.edit(state.Departed)
		} else if lease.Instance == asker.instance {
			holder = asker
		}
		f.strike(holder)
	}
}

func (f *Fleet) failedLastProbe(m *member) bool { return m.Strike > 0 && m.Strike == f.Strikes }

func (f *Fleet) wasFailingAlone(m *member) bool {
	return m.Strike == 0 && m.FailingFrom > 0 && m.FailingFrom <= f.GoodReports
}

func (f *Fleet) othersAreConnected(s *state.Step, m *member) bool {
	for instance, other := range f.Members {
		if instance != m.instance && other.Hold.Has(state.MarkHolder, s.Now) {
			return true
		}
	}
	return false
}

// headStart is how much longer a suspect must leave a free probe slot to less suspect members.
func (f *Fleet) headStart(s *state.Step, asker *member) int64 {
	others := int64(len(f.Members)) - 1
	if others <= 0 || asker.Strike == 0 && !f.wasFailingAlone(asker) {
		return 0
	}
	var moreSuspect int64
	for instance := range f.Members {
		if m, _ := f.Member(instance); m.Strike > 0 {
			moreSuspect++
		}
	}
	if asker.Strike > 0 {
		moreSuspect = min(moreSuspect-1, f.Strikes-asker.Strike)
	}
	cooldown := max(f.Cooldown, s.Policy[state.Cooldown])
	wait := min(cooldown, s.Policy[state.WindowLength]) / 2 * (others - max(0, min(moreSuspect, others))) / others
	if f.failedLastProbe(asker) && f.ProbeAt > f.Since && f.othersAreConnected(s, asker) {
		wait = cooldown
	}
	from := max(f.Since, f.ProbeAt)
	for _, lease := range f.Leases {
		from = max(from, lease.Expires)
	}
	if wait == 0 {
		return 0
	}
	return max(0, from+wait-s.Now)
}

func (f *Fleet) dropLease(id string) {
	f.Leases = slices.DeleteFunc(f.Leases, func(l state.Lease) bool { return l.ID == id })
}

func (f *Fleet) settle(s *state.Step, lease state.Lease, o state.Outcomes) {
	defer f.afterMove(f.Epoch)
	m, _ := f.edit(lease.Instance)
	f.ProbeAt = s.Now
	if o.FailsProbe(&s.Policy) {
		excused := o.RetryAfter == 0 && (f.failedLastProbe(m) || f.wasFailingAlone(m)) && f.othersAreConnected(s, m)
		if f.strike(m); excused {
			f.dropLease(lease.ID)
			return
		}
	} else if o.Successes > 0 {
		m.Strike, m.FailingFrom = 0, 0
		f.save(m)
	}
	f.Settle(s, lease.ID, o)
}
