package protocol

import (
	"fmt"
	"strconv"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Breaker is a breaker as operators see it.
type Breaker struct {
	Name      string      `json:"name"`
	Namespace string      `json:"namespace"`
	State     state.State `json:"state"`
	Condition
	// Summary explains the state in a sentence or two.
	Summary   string     `json:"summary"`
	Now       time.Time  `json:"now"`
	Since     time.Time  `json:"since"`
	DownSince *time.Time `json:"down_since,omitempty"`
	// NextProbe is what remains of the cooldown.
	NextProbe    int64     `json:"next_probe_ms,omitempty"`
	AdmitPercent int64     `json:"admit_percent"`
	Ramp         *Ramp     `json:"ramp,omitempty"`
	Adaptive     *Adaptive `json:"adaptive,omitempty"`
	Trip         *Event    `json:"trip,omitempty"`
	Override     *Override `json:"override"`
	Probes       Probes    `json:"probes"`
	Window       Window    `json:"window"`
	Latency      *Latency  `json:"latency,omitempty"`
	// Mode is adaptive or window.
	Mode       string            `json:"mode"`
	ModeReason string            `json:"mode_reason"`
	Policy     state.Layer       `json:"policy"`
	Sources    map[string]string `json:"policy_sources"`
	Conflict   *Conflict         `json:"policy_conflict,omitempty"`
	Members    *Members          `json:"members,omitempty"`
	Timeline   []Point           `json:"timeline,omitempty"`
	// Deleted is set for a day after an operator deleted a breaker of this name, which a client then made anew.
	Deleted *Event `json:"deleted,omitempty"`
	// Upcoming holds the standing overrides that cover the breaker and are not the one that it is under, soonest first.
	Upcoming []Standing `json:"upcoming_overrides,omitempty"`
	LiveEdit *LiveEdit  `json:"live_edit,omitempty"`
	// ETag is the header of that name, quotes and all.
	ETag string `json:"etag,omitempty"`
	// Unchanged is set in the reply to a release that found no override.
	Unchanged bool `json:"unchanged,omitempty"`
}

// LiveEdit is a breaker's live edits, signed by whoever changed them last, if that is known.
type LiveEdit struct {
	Policy state.Layer `json:"policy"`
	Signature
	// Beats holds the config file's values of the same fields, where they differ.
	Beats state.Layer `json:"beats_file,omitzero"`
}

// Ramp is the gradual return of calls after an outage.
type Ramp struct {
	Length int64 `json:"length_ms"`
	Left   int64 `json:"left_ms"`
	// Shortened says that it is shorter than the policy's, because it never outlasts the outage.
	Shortened bool `json:"shortened,omitempty"`
}

// Adaptive describes a breaker in adaptive mode.
type Adaptive struct {
	// Limit is the calls a second that the fleet is held to, if it is held, and LimitedBy the sign that last cut it.
	Limit     float64     `json:"limit_per_second,omitempty"`
	LimitedBy state.Cause `json:"limited_by,omitempty"`
	// Demand is the fleet's calls a second, made or refused, and Served those that succeed. SharePercent is Limit as a share of Demand.
	Demand       float64 `json:"demand_per_second"`
	Served       float64 `json:"served_per_second"`
	SharePercent float64 `json:"share_percent"`
	HangAfter    int64   `json:"hang_after_ms"`
	// Ignored names the policy's fields that this mode replaces.
	Ignored []string `json:"ignored_fields"`
}

// FormatRate writes calls a second as "310", or when they are few as "4.2" or "0.35".
func FormatRate(perSecond float64) string {
	if perSecond >= 10 {
		return fmt.Sprintf("%.0f", perSecond)
	}
	return strconv.FormatFloat(perSecond, 'g', 2, 64)
}

// FormatPercent writes a share as "31%" or, when it is small, as "0.042%".
func FormatPercent(percent float64) string {
	if percent >= 10 || percent == 0 {
		return fmt.Sprintf("%d%%", int(percent))
	}
	return fmt.Sprintf("%.2g%%", percent)
}

// Override is a forced state. ExpiresAt is nil for one that lasts for ever.
type Override struct {
	State     state.State `json:"state"`
	Reason    string      `json:"reason"`
	Actor     string      `json:"actor"`
	Token     string      `json:"token,omitempty"`
	ExpiresAt *time.Time  `json:"expires_at"`
	// Standing and Match are set if it is a standing override, and not the breaker's own.
	Standing string        `json:"standing,omitempty"`
	Match    state.Pattern `json:"match,omitempty"`
}

// Probes describes a half-open breaker's probes.
type Probes struct {
	InFlight  []string `json:"in_flight"`
	Successes int64    `json:"successes"`
}

// Window is the rolling window.
type Window struct {
	state.Counts
	FailurePercent float64 `json:"failure_percent"`
	SlowPercent    float64 `json:"slow_percent"`
	Run            int64   `json:"consecutive_failures"`
	// Kinds are those of Failures and of Shadowed.Failures.
	Kinds    state.Kinds            `json:"kinds,omitempty"`
	Refusals map[state.Reason]int64 `json:"refusals,omitempty"`
	Shadowed state.Shadowed         `json:"shadowed,omitzero"`
}

// Latency describes the fleet's recent successful calls.
type Latency struct {
	Calls            int64   `json:"calls"`
	P50              float64 `json:"p50_ms"`
	P99              float64 `json:"p99_ms"`
	SuggestedTimeout string  `json:"suggested_call_timeout"`
}

// Conflict is a policy in some instances' code that differs from the one in force.
type Conflict struct {
	InForce state.Layer `json:"in_force"`
	Other   state.Layer `json:"other"`
}

// Members describes the instances that use a breaker. The lists may be cut short.
type Members struct {
	Count        int64    `json:"count"`
	FailingCount int64    `json:"failing_count"`
	Failing      []string `json:"failing"`
	// CutOff are those of Failing that have stopped their own calls.
	CutOff []string `json:"cut_off,omitempty"`
}

// Point is one step of a breaker's chart.
type Point struct {
	At        time.Time      `json:"at"`
	Length    int64          `json:"length_ms"`
	Successes int64          `json:"successes"`
	Failures  int64          `json:"failures"`
	Refused   int64          `json:"refused"`
	Shadowed  state.Shadowed `json:"shadowed,omitzero"`
}

// Event is one entry of a breaker's history.
type Event struct {
	At      time.Time   `json:"at"`
	From    state.State `json:"from"`
	To      state.State `json:"to"`
	Cause   state.Cause `json:"cause"`
	Summary string      `json:"summary"`
	state.Evidence
	Cooldown int64 `json:"cooldown_ms,omitempty"`
	state.Note
	Kinds state.Kinds `json:"kinds,omitempty"`
	// Shadow says that the breaker was in shadow mode.
	Shadow bool `json:"shadow,omitempty"`
	// Repeats is how many failed probes in a row the event stands for, if several, from FirstAt until At.
	Repeats int64      `json:"repeats,omitempty"`
	FirstAt *time.Time `json:"first_at,omitempty"`
}

// Events is a breaker's history, newest first.
type Events struct {
	Events []Event `json:"events"`
}

// List is one page of breakers.
type List struct {
	Breakers []Breaker `json:"breakers"`
	// Next is the "after" of the next page, if there may be one.
	Next string `json:"next,omitempty"`
	// Unread counts the breakers that are in no row or total: those of a shard
	// that does not answer, and those that a very long list has yet to read.
	Unread int `json:"unread,omitempty"`
	// Totals counts all that match, when the order is worst first.
	Totals *Totals `json:"totals,omitempty"`
	// The rest come with Totals. NextOffset is the "offset" of the next page, if there is one.
	NextOffset int `json:"next_offset,omitempty"`
	// NameTotals and Headline cover every breaker whose name matches, whatever its state, override and health.
	NameTotals *Totals   `json:"name_totals,omitempty"`
	Headline   *Headline `json:"headline,omitempty"`
}

// Totals counts breakers. Forced ones also count under their state.
type Totals struct {
	Open     int `json:"open"`
	HalfOpen int `json:"half_open"`
	Closed   int `json:"closed"`
	Forced   int `json:"forced"`
	Down     int `json:"down"`
	Degraded int `json:"degraded"`
	OK       int `json:"ok"`
	Unknown  int `json:"unknown"`
}

// Count adds one breaker.
func (t *Totals) Count(s state.State, forced bool, h Health) {
	*[...]*int{&t.Closed, &t.HalfOpen, &t.Open}[s.Severity()]++
	if h == Unknown {
		t.Unknown++
	} else {
		*[...]*int{&t.OK, &t.Degraded, &t.Down}[h.Severity()]++
	}
	if forced {
		t.Forced++
	}
}

// Attribution says who acts, and why.
type Attribution struct {
	Reason string `json:"reason,omitempty"`
	Actor  string `json:"actor,omitempty"`
}

// OverrideRequest forces a state.
type OverrideRequest struct {
	State    string `json:"state"`
	Duration string `json:"duration,omitempty"`
	Attribution
}

// Status describes a replica, and the caller's standing with it.
type Status struct {
	Version   string `json:"version"`
	Namespace string `json:"namespace"`
	Store     string `json:"store"`
	StoreUp   bool   `json:"store_up"`
	Role      string `json:"role"`
	Token     string `json:"token,omitempty"`

	// StoreReadOnly says that the store answers reads and refuses writes.
	StoreReadOnly bool `json:"store_read_only,omitempty"`
	// StoreWipedAt is set for a day after the store was found to have lost its data.
	StoreWipedAt *time.Time `json:"store_wiped_at,omitempty"`
	Receivers    []Receiver `json:"notify,omitempty"`
	// Match is the scope of the caller's token, if it has one.
	Match state.Patterns `json:"match,omitempty"`
	// Format is that of what the replica stores.
	Protocol int `json:"protocol,omitempty"`
	Format   int `json:"stored_format,omitempty"`
	// PolicyWarning is that of [FilePolicies].
	PolicyWarning string `json:"policy_warning,omitempty"`
}

// FilePolicies is the config file's policies that are in force, and where they came from.
type FilePolicies struct {
	Policies    state.FilePolicies `json:"policies"`
	PublishedAt time.Time          `json:"published_at,omitzero"`
	PublishedBy string             `json:"published_by,omitempty"`
	// Differs says that this replica's file has other policies, and Abandoned that no running replica's file has these.
	Differs   bool `json:"differs"`
	Abandoned bool `json:"abandoned"`
	// Warning says either in words.
	Warning string `json:"warning,omitempty"`
}

// Roughly writes a duration to the precision that a person wants.
func Roughly(d time.Duration) string {
	step := time.Second
	if d >= time.Hour {
		step = time.Minute
	} else if d < time.Second {
		step = 100 * time.Millisecond
	}
	return state.FormatDuration(max(0, d).Round(step).Milliseconds())
}
