package state

import (
	"slices"
	"strings"
)

// Departed is the member that stands for every instance that has left.
// It is not valid UTF-8, so no instance can have this name.
const Departed = "\xffdeparted"

// Member is one instance's part in a fleet's breaker.
type Member struct {
	// SeenAt is when it last joined, called or was refused.
	SeenAt int64
	// Epoch is the circuit's. When that moves on, everything from here to Ahead is void.
	Epoch int64
	// FailingFrom is 0 unless the latest outcome is a failure. Then it is the
	// value that Fleet.GoodReports takes once somebody else succeeds.
	FailingFrom int64
	// ProbeFailure is the value of Fleet.ProbeFailures after this member last failed a probe.
	ProbeFailure int64
	Window       Window
	CutOff       bool
	// Young is as for [Counts.WithoutYoung]. For a caller that asks for each permit, it is worked out from Permits.
	Young, Permits int64
	// Ahead is how far its own failures have run ahead of failure_percent, in adaptive mode.
	Ahead int64

	// FailedAlone counts its failures in a row that were matched by other members' successes.
	// SuccessesSeen is the fleet's count of successes at its last outcome, and CleanAt the time of that outcome if it was good.
	FailedAlone, SuccessesSeen, CleanAt int64

	// Clients are its processes that are known to be connected.
	Clients []Connection
	// Vote is what it last said of the dependency, and Hold says that it is connected.
	Vote, Hold Ballot
}

// Connection is one process's claim to be connected, which lapses at Until unless it is renewed.
type Connection struct {
	Client        string
	Stream, Until int64
	// Declaration is the number of the fleet's declaration that the process makes, or 0.
	Declaration int64
}

// Mark is one statement on a ballot.
type Mark string

// The marks. scripts/lua/lib/ballots.lua has the same letters.
const (
	MarkVoter       Mark = "v" // joined, called or was refused lately
	MarkCaller      Mark = "c" // made calls lately
	MarkConnected   Mark = "k"
	MarkDeparted    Mark = "x"
	MarkFailureRate Mark = "p" // at or over failure_percent
	MarkSlowRate    Mark = "s"
	MarkLastFailed  Mark = "l"
	MarkCutOff      Mark = "o"
	MarkHolder      Mark = "h" // on a Hold: connected, busy or not
	MarkDeclarer    Mark = "d" // on a Hold: makes the declaration that is in force
)

// Ballot is a member's marks, which count until a time. A Vote's Stamp is the
// circuit's epoch, and a Hold's is the number of the declaration.
type Ballot struct {
	Until, Stamp int64
	Marks        string
}

// Has reports whether the ballot carries a mark at now.
func (b Ballot) Has(mark Mark, now int64) bool {
	return b.Until > now && strings.Contains(b.Marks, string(mark))
}

// Member returns a member as it stands in this epoch.
func (f *Fleet) Member(instance string) (Member, bool) {
	m, ok := f.Members[instance]
	if m.Epoch != f.Epoch {
		m.Epoch, m.FailingFrom, m.ProbeFailure, m.Window = f.Epoch, 0, 0, nil
		m.CutOff, m.Young, m.Permits, m.Ahead = false, 0, 0, 0
	}
	return m, ok
}

// MemberList describes the members for an operator.
type MemberList struct {
	// Count is the instances that are connected or have a vote.
	Count int64
	// Failing are failing by a rule that is on. CutOff are those of them whose local circuit is open.
	Failing, CutOff []string
}

// MemberList reads the members as they stand at now.
func (f *Fleet) MemberList(now int64) MemberList {
	var members MemberList
	p := f.Policy()
	for instance := range f.Members {
		m, _ := f.Member(instance)
		// A member with no ballot was last seen by a replica of an older release.
		voting := m.SeenAt > now-p.VoteLength() && (m.Vote.Until == 0 || m.Vote.Until > now)
		if voting || m.Hold.Has(MarkHolder, now) {
			members.Count++
		}
		if voting && (m.CutOff || m.failing(&p, now)) {
			members.Failing = append(members.Failing, instance)
		}
		if voting && m.CutOff {
			members.CutOff = append(members.CutOff, instance)
		}
	}
	slices.Sort(members.Failing)
	slices.Sort(members.CutOff)
	return members
}

func (m *Member) failing(p *Policy, now int64) bool {
	if p[Adaptive] != 0 {
		return m.Ahead > 0
	}
	sum := m.Window.Sum(now, p[WindowLength]).WithoutYoung(m.Young)
	lastFailed := m.FailingFrom > 0 && p[FailureCount]+p[ConsecutiveFailures] > 0
	return slices.ContainsFunc(Rules, func(rule Rule) bool { return rule.Fails(p, sum, lastFailed) })
}
