package store

import (
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Votes is the running totals of the members' ballots, which can be read without the members.
type Votes struct {
	// Marks says how many members carry each mark.
	Marks map[state.Mark]int64
	// Young totals their young calls; see [state.Counts.WithoutYoung]. LapsedYoung is the same for
	// members whose vote has run out, as it does when every call hangs. The next report forgets those.
	Young, LapsedYoung int64
}

// decodeVotes counts as scripts/lua/lib/ballots.lua does.
func decodeVotes(text string, now, epoch int64) Votes {
	votes := Votes{Marks: map[state.Mark]int64{}}
	for total := range strings.SplitSeq(text, ";") {
		head, digits, _ := strings.Cut(total, "=")
		ballot, count := decodeBallot(head), atoi(digits)
		switch young := ballot.Marks == "y"; {
		case young && ballot.Stamp != epoch:
		case young && ballot.Until > now:
			votes.Young += count
		case young:
			votes.LapsedYoung += count
		case ballot.Until <= now:
		case ballot.Has(state.MarkHolder, now):
			votes.Marks[state.MarkHolder] += count
		case ballot.Stamp == epoch:
			for _, mark := range ballot.Marks {
				votes.Marks[state.Mark(mark)] += count
			}
		case !ballot.Has(state.MarkDeparted, now):
			votes.Marks[state.MarkVoter] += count
		}
	}
	return votes
}

// Instances is how many instances have a vote or, if they are more, are connected.
func (v *Votes) Instances() int64 { return max(v.Marks[state.MarkVoter], v.Marks[state.MarkHolder]) }
