package protocol

import (
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Health answers whether a breaker's calls are being lost.
type Health string

// The answers. Down means that next to nothing succeeds, and Unknown that there are no fresh counts to go by.
const (
	OK       Health = "ok"
	Degraded Health = "degraded"
	Down     Health = "down"
	Unknown  Health = "unknown"
)

// Severity orders the answers: 0 ok or unknown, 1 degraded, 2 down.
func (h Health) Severity() int {
	switch h {
	case Down:
		return 2
	case Degraded:
		return 1
	default:
		return 0
	}
}

// Losing reports whether calls are known to be lost.
func (h Health) Losing() bool { return h.Severity() > 0 }

// Trouble says why a breaker's health is not ok.
type Trouble string

// The troubles. When several apply, a breaker has the first.
const (
	// Uncounted is a store that takes no writes.
	Uncounted  Trouble = "not_counting"
	ForcedOpen Trouble = "forced_open"
	// Tripped is a circuit that admits only probes.
	Tripped Trouble = "open"
	// Throttled is an adaptive breaker that holds the fleet to a rate.
	Throttled Trouble = "throttled"
	CutOff    Trouble = "instances_cut_off"
	Hanging   Trouble = "hanging"
	Ramping   Trouble = "ramp"
	// These three are a rule that is met, and what keeps the circuit closed.
	ForcedClosed   Trouble = "forced_closed"
	AwaitsMinCalls Trouble = "awaiting_min_calls"
	AwaitsQuorum   Trouble = "awaiting_quorum"
	// Refusing is a closed circuit whose instances refuse calls, as they do at max_concurrent.
	Refusing Trouble = "refusing"
	// Failing is a closed circuit whose calls fail, though too few to open it.
	Failing Trouble = "failing"
	// FewCalls is a breaker with too few recent calls to judge, which is usually none.
	FewCalls Trouble = "few_calls"
)

// Condition is a breaker's health, with what explains it.
type Condition struct {
	Health  Health  `json:"health"`
	Trouble Trouble `json:"health_reason,omitempty"`
	// LastKnown is what Health was at the latest counts, while it is Unknown.
	LastKnown Health `json:"last_health,omitempty"`
	// Explanation is the Answers as one text.
	Explanation string  `json:"health_summary"`
	Answers     Answers `json:"health_answers"`
	// LosingSince is when calls began to be lost, which is the start of the incident.
	LosingSince time.Time `json:"losing_since,omitzero"`
	// Shadow says that calls are made even when the breaker would refuse them.
	Shadow bool   `json:"shadow,omitempty"`
	Recent Recent `json:"recent"`
	// LostPercent is the share of the recent calls that failed, hang, or were really refused.
	LostPercent float64 `json:"lost_percent"`
	// Hanging is how many calls, at least, have run for much longer than healthy ones do.
	Hanging int64 `json:"hanging_calls,omitempty"`
	// StuckAfter is how long that is.
	StuckAfter int64 `json:"stuck_after_ms"`
	// CutOff is how many instances have stopped their own calls.
	CutOff int64 `json:"cut_off_instances,omitempty"`
}

// Recent counts what really happened to the calls of the last Length milliseconds. Unlike the window it has the probes
// and the late calls, and is not emptied when the circuit closes.
type Recent struct {
	Length    int64 `json:"length_ms"`
	Succeeded int64 `json:"succeeded"`
	Failed    int64 `json:"failed"`
	// Refused includes the calls that a rate_limit refused. WouldRefuse counts those that only shadow mode let through.
	Refused     int64                  `json:"refused"`
	WouldRefuse int64                  `json:"would_refuse,omitempty"`
	Kinds       state.Kinds            `json:"kinds,omitempty"`
	Refusals    map[state.Reason]int64 `json:"refusals,omitempty"`
}

// Answers are sentences that answer on-call's questions, in order. One that does not apply is empty.
type Answers struct {
	// Calls says how many calls were lost lately.
	Calls string `json:"calls,omitempty"`
	Why   string `json:"why,omitempty"`
	// Trend says how many succeed now, and whether that is getting better.
	Trend string `json:"trend,omitempty"`
	Next  string `json:"next,omitempty"`
}

// Badness ranks a breaker for a worst-first list. It leaves out the counts, and whether the circuit
// is open or half-open, since those change every second and the rows must hold still.
func (c *Condition) Badness(s state.State, forced bool) float64 {
	health, rank := c.Health, 0
	if c.Trouble == Uncounted {
		health = c.LastKnown
	}
	unplanned := health.Losing() && !c.Shadow && c.Trouble != ForcedOpen
	for _, worse := range []bool{unplanned, health == Down, forced, health == Degraded, s != state.Closed, health == Unknown && c.LostPercent > 0} {
		if rank *= 2; worse {
			rank++
		}
	}
	return float64(rank)
}

// Headline sums up a list of breakers.
type Headline struct {
	// Health is that of the worst.
	Health Health `json:"health"`
	Text   string `json:"text"`
}
