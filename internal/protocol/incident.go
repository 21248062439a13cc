package protocol

import (
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Incident is a stretch of time in which a breaker lost calls.
type Incident struct {
	ID        string    `json:"id"`
	Breaker   string    `json:"breaker"`
	Namespace string    `json:"namespace"`
	StartedAt time.Time `json:"started_at"`
	// EndedAt is nil until no call has been lost for a window. Then it is the time of the last that was.
	EndedAt *time.Time `json:"ended_at"`
	// LastLostAt is the time of the latest call lost, until it ends.
	LastLostAt time.Time `json:"last_lost_at,omitzero"`
	// Duration runs from StartedAt to the latest call lost or, while the breaker is still degraded or down, to the present.
	Duration int64 `json:"duration_ms"`
	// Health is the worst that the breaker reached. Cause and Explanation are from when it first did.
	Health      Health  `json:"health"`
	Cause       Trouble `json:"cause"`
	Explanation string  `json:"cause_summary"`
	// Phases gives each trouble that it has had, in order.
	Phases []Phase `json:"phases,omitempty"`
	// Uncounted is how long, at most, the service could take no counts. The real figures may then be higher.
	Uncounted int64 `json:"uncounted_ms,omitempty"`
	// Shadow says that no call was really refused.
	Shadow bool        `json:"shadow,omitempty"`
	Kinds  state.Kinds `json:"kinds,omitempty"`
	// Instances are those that were failing or locally open. The list may be cut short.
	Instances []string `json:"instances"`
	Failed    int64    `json:"failed"`
	Refused   int64    `json:"refused"`
	// WouldRefuse counts the calls that only shadow mode let through.
	WouldRefuse int64 `json:"would_refuse,omitempty"`
	// Hanging is the most calls that hung at once.
	Hanging int64 `json:"hanging_calls,omitempty"`
	// Trips counts the times that the circuit left closed.
	Trips int64 `json:"trips"`
	// Actions is what operators did, oldest first.
	Actions []Event `json:"actions"`
	// Summary tells all of this in lines of plain text, for a post-mortem.
	Summary string `json:"summary"`
}

// Phase is the first time that an incident had one trouble.
type Phase struct {
	At          time.Time `json:"at"`
	Cause       Trouble   `json:"cause"`
	Explanation string    `json:"summary"`
}

// Incidents is one page of incidents, newest first.
type Incidents struct {
	Incidents []Incident `json:"incidents"`
	// Next is the "after" of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

// Receiver describes one entry of the config file's notify list, without its URL or its secret.
type Receiver struct {
	Name   string `json:"name"`
	Format string `json:"format"`
	// Pending counts what it has yet to be told.
	Pending int `json:"pending"`
	// FailingSince and Error are set from a delivery that fails until one succeeds.
	FailingSince *time.Time `json:"failing_since,omitempty"`
	Error        string     `json:"error,omitempty"`
}
