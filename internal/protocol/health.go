package protocol

import "github.com/breakerd/breakerd/internal/state"

// Health answers whether a breaker's calls are being lost.
type Health string

// The three answers.
const (
	OK       Health = "ok"
	Degraded Health = "degraded"
	Down     Health = "down"
)

// Severity orders the answers: 0 ok, 1 degraded, 2 down.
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

// Trouble says why a breaker's health is not ok.
type Trouble string

// The troubles. When several apply, a breaker has the first.
const (
	ForcedOpen Trouble = "forced_open"
	// Tripped is a circuit that admits only probes.
	Tripped Trouble = "open"
	// Throttled is an adaptive breaker that admits a share of the calls.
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
	// Failing is a closed circuit that is at least halfway to failure_percent.
	Failing Trouble = "failing"
)

// Condition is a breaker's health, with what explains it.
type Condition struct {
	Health  Health  `json:"health"`
	Trouble Trouble `json:"health_reason,omitempty"`
	// Explanation says in a sentence or two what is wrong, for whom, why, and what happens next.
	Explanation string `json:"health_summary"`
	// Shadow says that calls are made even when the breaker would refuse them.
	Shadow bool `json:"shadow,omitempty"`
	// LostPercent is the share of the window's calls that failed, hang, or were really refused.
	LostPercent float64 `json:"lost_percent"`
	// Hanging is how many calls, at least, have run for much longer than healthy ones do.
	Hanging int64 `json:"hanging_calls,omitempty"`
	// CutOff is how many instances have stopped their own calls.
	CutOff int64 `json:"cut_off_instances,omitempty"`
}

// Badness ranks a breaker for a worst-first list: by health, and then those that lose calls
// first. Open and half-open rank alike, so that a probe does not move a row.
func (c *Condition) Badness(s state.State, forced bool, window state.Counts) float64 {
	rank, called := 1000*float64(c.Health.Severity()), window != state.Counts{}
	switch {
	case c.Health == Degraded && c.Shadow:
		return rank + c.LostPercent
	case c.Health == Degraded:
		return rank + 200 + c.LostPercent
	case forced && s == state.Open && window.Refused > 0:
		return rank + 350
	case forced:
		return rank + 200 + float64(s.Severity())
	case s != state.Closed && called:
		return rank + 400
	case s != state.Closed:
		return rank + 300
	}
	return window.Percent(window.Failures)
}

// Headline sums up a list of breakers.
type Headline struct {
	// Health is that of the worst.
	Health Health `json:"health"`
	Text   string `json:"text"`
}
