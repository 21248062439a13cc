package state

import (
	"cmp"
	"slices"
)

// Standing is an override of every breaker whose name fits a pattern, now or later. Its times are the store's.
type Standing struct {
	ID    string  `json:"id"`
	Match Pattern `json:"match"`
	State State   `json:"state"`
	SetAt int64   `json:"set_at"`
	From  int64   `json:"from"`
	// Until is 0 for one that lasts for ever.
	Until int64 `json:"until,omitempty"`
	Note  Note  `json:"note"`
	// EndedAt and EndNote are set once an operator has ended it.
	EndedAt int64 `json:"ended_at,omitempty"`
	EndNote Note  `json:"end_note,omitzero"`
}

// Over reports whether the override has expired, or has been ended.
func (o *Standing) Over(now int64) bool { return o.EndedAt > 0 || o.Until > 0 && now >= o.Until }

// InForce reports whether the override has begun, and is not over.
func (o *Standing) InForce(now int64) bool { return now >= o.From && !o.Over(now) }

// Meets reports whether both overrides are in force at some moment from now on.
func (o *Standing) Meets(other *Standing, now int64) bool {
	first := max(now, o.From, other.From)
	return o.InForce(first) && other.InForce(first)
}

// Mark returns a note that says which standing override it belongs to.
func (o *Standing) Mark(note Note) Note {
	note.Standing, note.Match = o.ID, o.Match
	return note
}

// Standings is a list of standing overrides in which each beats those after it.
type Standings []Standing

// Sort puts the most specific pattern first, then open before closed, and then the newest.
func (list Standings) Sort() {
	slices.SortFunc(list, func(a, b Standing) int {
		return cmp.Or(compareBreadth(b.Match, a.Match), cmp.Compare(b.State.Severity(), a.State.Severity()), cmp.Compare(b.SetAt, a.SetAt), cmp.Compare(a.ID, b.ID))
	})
}

// For returns those that cover a name.
func (list Standings) For(name string) (matching Standings) {
	for i := range list {
		if list[i].Match.Match(name) {
			matching = append(matching, list[i])
		}
	}
	return matching
}

// Beating returns those that force some of o's names the other way, for some of its time, and win.
func (list Standings) Beating(o *Standing, now int64) (winners Standings) {
	for _, other := range list {
		if other.ID == o.ID {
			break
		} else if other.State != o.State && other.Match.overlaps(o.Match) && other.Meets(o, now) {
			winners = append(winners, other)
		}
	}
	return winners
}

// InForce returns the first that is in force, or nil.
func (list Standings) InForce(now int64) *Standing {
	return list.first(func(o *Standing) bool { return o.InForce(now) })
}

// Find returns the one with an id, or nil.
func (list Standings) Find(id string) *Standing {
	return list.first(func(o *Standing) bool { return o.ID == id })
}

func (list Standings) first(wanted func(*Standing) bool) *Standing {
	for i := range list {
		if wanted(&list[i]) {
			return &list[i]
		}
	}
	return nil
}

// HasOwnOverride reports whether an operator has forced this very breaker.
func (f *Fleet) HasOwnOverride() bool { return f.Forced && f.Note.Standing == "" }

// ForeseeStanding is [Fleet.Foresee] for the standing overrides that cover the breaker: it takes the one that is
// in force, or loses one that no longer is. clock is the store's time, which now may be ahead of.
func (f *Fleet) ForeseeStanding(now, clock int64, covering Standings) {
	switch o := covering.InForce(clock); {
	case f.HasOwnOverride():
	case o != nil && o.ID != f.Note.Standing:
		if !f.Forced || f.State != o.State {
			f.foreseeMove(now, o.State)
		}
		if f.Forced, f.Note, f.EndsAt = true, o.Mark(o.Note), 0; o.Until > 0 {
			f.EndsAt = o.Until - clock + now
		}
	case o == nil && f.Forced:
		f.foreseeRelease(now)
	}
}
