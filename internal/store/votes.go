package store

import (
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Votes is the running totals of what the members say, which can be read without the members.
type Votes struct {
	// Marks says how many members carry each mark.
	Marks map[state.Mark]int64
	// Stuck and JustStarted total those of their calls that are running.
	Stuck, JustStarted int64
}

// decodeVotes reads what scripts/lua/lib/votes.lua writes.
func decodeVotes(text string, now, epoch int64) Votes {
	votes := Votes{Marks: map[state.Mark]int64{}}
	for total := range strings.SplitSeq(text, ";") {
		key, digits, _ := strings.Cut(total, "=")
		p, count := parts(key, ":", 3), atoi(digits)
		switch marks := p[2]; {
		case atoi(p[0]) <= now:
		case marks == "U":
			votes.Stuck += count
		case marks == "J":
			votes.JustStarted += count
		default:
			for _, mark := range currentMarks(marks, atoi(p[1]), epoch) {
				votes.Marks[state.Mark(mark)] += count
			}
		}
	}
	return votes
}

// currentMarks voids the evidence in a vote that was cast before the circuit last closed.
func currentMarks(marks string, stamp, epoch int64) string {
	switch {
	case stamp == epoch || !strings.HasPrefix(marks, string(state.MarkVoter)):
		return marks
	case strings.Contains(marks, "x"):
		return ""
	}
	return string(state.MarkVoter)
}

// Instances is how many members have a vote or, if they are more, are connected.
func (v *Votes) Instances() int64 { return max(v.Marks[state.MarkVoter], v.Marks[state.MarkConnected]) }
