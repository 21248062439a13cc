package state

import (
	"maps"
	"slices"
)

// sweepEvery is how often members that have left are dropped.
const sweepEvery = 10 * second

// Member is one instance's part in a fleet's breaker. All but SeenAt belongs
// to one epoch of the circuit: transitions keep membership, not evidence.
type Member struct {
	SeenAt int64
	Epoch  int64
	// FailingFrom is 0 unless the latest outcome is a failure. Then it is the
	// value that Fleet.GoodReports takes once somebody else succeeds.
	FailingFrom int64
	// Strike is the value of Fleet.Strikes after this member last failed a probe.
	Strike int64
	Window Window
}

// Member returns a member as it stands in this epoch.
func (f *Fleet) Member(instance string) (Member, bool) {
	m, ok := f.Members[instance]
	if m.Epoch != f.Epoch {
		m = Member{SeenAt: m.SeenAt, Epoch: f.Epoch}
	}
	return m, ok
}

// editMember changes a member, and adds it first if the roll has room.
func (f *Fleet) editMember(instance string, edit func(*Member)) {
	if m, ok := f.Member(instance); ok || len(f.Members) < f.MaxMembers {
		edit(&m)
		f.Members[instance] = m
	}
}

// memory is how long a silent member is kept. An outage stretches it, so that
// the order of probing survives a cooldown longer than the window.
func (f *Fleet) memory(s *Step) int64 {
	if f.State == Closed {
		return s.Policy[WindowLength]
	}
	return s.Policy[WindowLength] + 2*f.Cooldown
}

func (f *Fleet) sweep(s *Step) {
	if s.Now >= f.SweepAt {
		f.SweepAt = s.Now + sweepEvery
		maps.DeleteFunc(f.Members, func(_ string, m Member) bool { return m.SeenAt <= s.Now-f.memory(s) })
	}
}

func (m *Member) fails(s *Step, rule Cause) bool {
	switch rule {
	case ByFailureCount:
		return s.Policy[FailureCount] > 0 && m.FailingFrom > 0
	case ByConsecutive:
		return s.Policy[ConsecutiveFailures] > 0 && m.FailingFrom > 0
	default:
		return reachesPercent(&s.Policy, rule, m.Window.Sum(s.Now, s.Policy[WindowLength]))
	}
}

func (f *Fleet) census(s *Step, by ...Cause) (members int64, failing []string) {
	for instance := range f.Members {
		m, _ := f.Member(instance)
		if m.SeenAt <= s.Now-s.Policy[WindowLength] {
			continue
		}
		members++
		if slices.ContainsFunc(by, func(rule Cause) bool { return m.fails(s, rule) }) {
			failing = append(failing, instance)
		}
	}
	slices.Sort(failing)
	return members, failing
}

// Census counts the members, and names those failing by any rule that is on.
func (f *Fleet) Census(s *Step) (members int64, failing []string) { return f.census(s, rules[:]...) }

func (f *Fleet) hasQuorum(s *Step, rule Cause, evidence *Evidence) bool {
	members, failing := f.census(s, rule)
	evidence.Members, evidence.FailingMembers = members, int64(len(failing))
	quorum := s.Policy[QuorumPercent]
	return quorum == 0 || evidence.FailingMembers*100 > quorum*members
}

func (f *Fleet) strike(instance string) {
	f.Strikes++
	f.editMember(instance, func(m *Member) { m.Strike = f.Strikes })
}

// suspicion ranks a member as a prober: 0 for no mark, 1 for failing while
// others succeeded, and higher the more recently it failed a probe.
func (f *Fleet) suspicion(m Member) int64 {
	switch {
	case m.Strike > 0:
		return 1 + m.Strike
	case m.FailingFrom > 0 && m.FailingFrom <= f.GoodReports:
		return 1
	}
	return 0
}

// headStart is how much longer instance must leave a free probe slot to less
// suspect members. The wait grows with the share of them, so even when all have
// failed a probe they take turns, and a sick one cannot always be first.
func (f *Fleet) headStart(s *Step, instance string) int64 {
	asker, _ := f.Member(instance)
	var others, ahead int64
	for name := range f.Members {
		if m, _ := f.Member(name); name != instance && m.SeenAt > s.Now-f.memory(s) {
			others++
			if f.suspicion(m) < f.suspicion(asker) {
				ahead++
			}
		}
	}
	if ahead == 0 {
		return 0
	}
	from := max(f.Since, f.ProbeAt)
	for _, lease := range f.Leases {
		from = max(from, lease.Expires)
	}
	longest := min(max(f.Cooldown, s.Policy[Cooldown]), s.Policy[WindowLength]) / 2
	return max(0, from+longest*ahead/others-s.Now)
}
