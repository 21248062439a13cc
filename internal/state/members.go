package state

import (
	"slices"
	"strings"
)

// Departed is the instance that stands for every process that has left.
// It is not valid UTF-8, so no other can have this name.
const Departed = "\xffdeparted"

// Mark is one statement in a member's vote.
type Mark string

// The marks. scripts/lua/lib/votes.lua gives them all.
const (
	MarkVoter       Mark = "v"
	MarkFailing     Mark = "f" // by failure_percent or, in adaptive mode, by the controller's measure
	MarkSlow        Mark = "s"
	MarkLastFailed  Mark = "l"
	MarkLocallyOpen Mark = "o"
	MarkConnected   Mark = "h"
)

// Member is one process, or the REST callers with one instance name, or a replica's pool of healthy processes.
type Member struct {
	Instance  string
	Processes int64
	// Marks are those of its vote and of its connection, less any that have lapsed.
	Marks string
}

// Has reports whether the member carries a mark.
func (m Member) Has(mark Mark) bool { return strings.Contains(m.Marks, string(mark)) }

// MemberList describes the members for an operator.
type MemberList struct {
	// Count is the members that are connected or have a vote.
	Count int64
	// Failing are failing by a rule that is on. LocallyOpen are those of them that have stopped their own calls.
	Failing, LocallyOpen []string
}

// MemberList lists the members. An instance is named once for each of its processes.
func (f *Fleet) MemberList() (list MemberList) {
	p := f.Policy()
	windowed := p[Adaptive] == 0
	for _, m := range f.Members {
		if m.Marks != "" {
			list.Count += m.Processes
		}
		if m.Has(MarkFailing) || m.Has(MarkLocallyOpen) || windowed && (m.Has(MarkSlow) || m.Has(MarkLastFailed) && p[FailureCount]+p[ConsecutiveFailures] > 0) {
			list.Failing = append(list.Failing, m.Instance)
		}
		if m.Has(MarkLocallyOpen) {
			list.LocallyOpen = append(list.LocallyOpen, m.Instance)
		}
	}
	slices.Sort(list.Failing)
	slices.Sort(list.LocallyOpen)
	return list
}
