package protocol

import (
	"fmt"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// StandingRequest sets a standing override.
type StandingRequest struct {
	Match    string `json:"match"`
	StartsAt string `json:"starts_at,omitempty"`
	OverrideRequest
}

// StandingStatus says where a standing override is in its life.
type StandingStatus string

// The statuses. Ended means that an operator ended it.
const (
	Upcoming StandingStatus = "upcoming"
	Active   StandingStatus = "active"
	Expired  StandingStatus = "expired"
	Ended    StandingStatus = "ended"
)

// Standing is a standing override as operators see it.
type Standing struct {
	ID       string         `json:"id"`
	Match    state.Pattern  `json:"match"`
	State    state.State    `json:"state"`
	Status   StandingStatus `json:"status"`
	Summary  string         `json:"summary"`
	StartsAt time.Time      `json:"starts_at"`
	// ExpiresAt is nil for one that lasts for ever.
	ExpiresAt *time.Time `json:"expires_at"`
	Signature
	ImportedBy string `json:"imported_by,omitempty"`
	// BeatenBy holds the ids of the standing overrides that force some of its names the other way, and win.
	BeatenBy []string `json:"beaten_by,omitempty"`
	// Ended says who ended it.
	Ended *Signature `json:"ended,omitempty"`
	// Unchanged is set in the reply to a request to end one that was already over.
	Unchanged bool `json:"unchanged,omitempty"`
}

// Signature says who did something, when and why.
type Signature struct {
	At     time.Time `json:"at,omitzero"`
	Actor  string    `json:"actor"`
	Token  string    `json:"token,omitempty"`
	Reason string    `json:"reason"`
}

// Sign returns the signature of a note.
func Sign(at time.Time, note state.Note) Signature {
	return Signature{At: at, Actor: note.Actor, Token: note.Token, Reason: note.Reason}
}

// Standings lists standing overrides.
type Standings struct {
	Now       time.Time  `json:"now"`
	Overrides []Standing `json:"overrides"`
}

// Dated writes a time with its zone, to the second.
func Dated(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }

// Schedule says when a standing override is in force.
func Schedule(o *state.Standing) string {
	if o.Until == 0 {
		return "from " + Dated(state.Time(o.From)) + ", for ever"
	}
	return "from " + Dated(state.Time(o.From)) + ", for " + state.FormatDuration(o.Until-o.From)
}

// DescribeStanding returns a standing override as operators see it.
func DescribeStanding(o *state.Standing, now int64) Standing {
	out := Standing{ID: o.ID, Match: o.Match, State: o.State, Status: Active, StartsAt: state.Time(o.From), Signature: Sign(state.Time(o.SetAt), o.Note), ImportedBy: o.Note.ImportedBy}
	out.Summary = fmt.Sprintf("forced %s %s,%s", o.State, Schedule(o), byWhom(o.Note))
	if o.Until > 0 {
		out.ExpiresAt = new(state.Time(o.Until))
	}
	switch {
	case o.EndedAt > 0:
		out.Status, out.Ended = Ended, new(Sign(state.Time(o.EndedAt), o.EndNote))
	case o.Over(now):
		out.Status = Expired
	case now < o.From:
		out.Status = Upcoming
	}
	return out
}

// StandingEvent returns the setting or the ending of a standing override, for the log and for notifications.
func StandingEvent(o *state.Standing) Event {
	if o.EndedAt > 0 {
		summary := "released from the standing override " + o.ID + byWhom(o.EndNote)
		return Event{At: state.Time(o.EndedAt), From: o.State, To: o.State, Cause: state.Released, Summary: summary, Note: o.Mark(o.EndNote)}
	}
	summary := fmt.Sprintf("given the standing override %s: %s", o.ID, DescribeStanding(o, 0).Summary)
	return Event{At: state.Time(o.SetAt), From: o.State, To: o.State, Cause: state.Forced, Summary: summary, Note: o.Mark(o.Note)}
}
