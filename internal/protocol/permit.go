package protocol

import (
	"encoding/base64"
	"errors"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// PermitRequest asks whether one call may go ahead.
type PermitRequest struct {
	Instance string       `json:"instance,omitempty"`
	Policy   *state.Patch `json:"policy,omitempty"`
	Priority string       `json:"priority,omitempty"`
	// Cost is 1 if it is left out.
	Cost *int64 `json:"cost,omitempty"`
	// Lease is the caller's own id for the permit. Such a caller counts its own calls, and reports this one under that id.
	Lease string `json:"lease,omitempty"`
}

// Check says what is wrong with the request, or returns nil.
func (p *PermitRequest) Check() error {
	return errors.Join(state.CheckInstance(p.Instance), wire.CheckOptionalID("lease", p.Lease))
}

// Permit answers a PermitRequest.
type Permit struct {
	Allowed    bool         `json:"allowed"`
	Permit     string       `json:"permit"`
	Probe      bool         `json:"probe"`
	Reason     state.Reason `json:"reason"`
	RetryAfter int64        `json:"retry_after_ms"`
	View       *state.View  `json:"view,omitempty"`
}

// Ticket is what a permit's text holds. The instance is there so that an
// outcome that leaves it out does not make a second member of the same caller.
type Ticket struct{ Generation, ID, Instance string }

// NumberedID adds a permit's serial number to its id, in a form that every replica accepts.
func NumberedID(serial int64, id string) string { return strconv.FormatInt(serial, 36) + "-" + id }

// Serial returns the number in the ticket's id, or 0 if there is none.
func (t Ticket) Serial() int64 {
	digits, _, numbered := strings.Cut(t.ID, "-")
	if serial, err := strconv.ParseInt(digits, 36, 53); numbered && err == nil {
		return serial
	}
	return 0
}

func (t Ticket) String() string {
	return strings.TrimSuffix(t.Generation+"."+t.ID+"."+base64.RawURLEncoding.EncodeToString([]byte(t.Instance)), ".")
}

// ParseTicket undoes [Ticket.String].
func ParseTicket(permit string) (Ticket, error) {
	generation, rest, _ := strings.Cut(permit, ".")
	id, encoded, _ := strings.Cut(rest, ".")
	instance, _ := base64.RawURLEncoding.DecodeString(encoded)
	t := Ticket{generation, id, string(instance)}
	if t.String() != permit || errors.Join(wire.CheckID("", generation), wire.CheckID("", id), state.CheckInstance(t.Instance)) != nil {
		return Ticket{}, errors.New("permit is not one that the permits route gave out; send it back unchanged")
	}
	return t, nil
}

// Outcome reports one call.
type Outcome struct {
	Outcome    string  `json:"outcome"`
	Instance   string  `json:"instance,omitempty"`
	Permit     string  `json:"permit,omitempty"`
	Duration   float64 `json:"duration_ms,omitempty"`
	RetryAfter float64 `json:"retry_after_ms,omitempty"`
	// Kind labels a failure.
	Kind string `json:"kind,omitempty"`
}
