package state

import "encoding/json"

// longestView bounds the durations in a view, far past any that the service sends.
const longestView = 100 * 365 * day

// View is what a client needs to decide calls. Its times are durations from
// the moment it was made, so no host clock matters.
type View struct {
	Name       string `json:"name"`
	Version    int64  `json:"version"`
	Generation string `json:"generation,omitempty"`
	State      State  `json:"state"`
	Forced     bool   `json:"forced,omitempty"`
	Forever    bool   `json:"forever,omitempty"`
	// Standing says that the override is a standing one, and not the breaker's own.
	Standing bool `json:"standing,omitempty"`
	// Left is what remains of the override, or of the time in which no call may be made.
	Left     int64 `json:"left_ms,omitempty"`
	Ramp     int64 `json:"ramp_ms,omitempty"`
	RampLeft int64 `json:"ramp_left_ms,omitempty"`
	// Plain says that the view holds no more than a client may assume of any name.
	Plain  bool         `json:"plain,omitempty"`
	Policy ClientPolicy `json:"policy,omitzero"`

	// These are for people who watch the stream: the live edits, and whether every caller is in shadow mode.
	Live   Layer `json:"live,omitzero"`
	Shadow bool  `json:"shadow,omitempty"`

	// The service makes Policy from these.
	Declared Layer   `json:"-"`
	Learned  Learned `json:"-"`

	// Unreadable marks a view that held something which this release does not understand.
	// Only its name and version are known.
	Unreadable bool `json:"-"`
}

// UnmarshalJSON never fails, so that one bad view costs no other. See Unreadable.
func (v *View) UnmarshalJSON(data []byte) error {
	type fields View
	*v = View{}
	if json.Unmarshal(data, (*fields)(v)) == nil && v.valid() {
		return nil
	}
	var known struct {
		Name    string `json:"name"`
		Version int64  `json:"version"`
	}
	_ = json.Unmarshal(data, &known) // it keeps whichever of the two it could read
	*v = View{Name: known.Name, Version: known.Version, State: Closed, Unreadable: true}
	return nil
}

func (v *View) valid() bool {
	p := &v.Policy
	shortest := min(v.Left, v.Ramp, v.RampLeft, p.StuckAfter, p.FairDeadline, p.HangAfter, p.SlowCall, p.MaxWait, p.MaxCost)
	longest := max(v.Left, v.Ramp, p.StuckAfter, p.FairDeadline, p.HangAfter, p.SlowCall, p.MaxWait)
	return v.Name != "" && (v.State == Closed || v.State == HalfOpen || v.State == Open) &&
		shortest >= 0 && longest <= longestView && (v.Ramp == 0 || v.RampLeft <= v.Ramp)
}

// Resolved returns the view with its policy, given the config file's for this name.
func (v View) Resolved(file Layer) View {
	v.Policy = ForClients(v.Declared, file.Under(v.Live), v.Learned)
	v.Shadow = Resolve(v.Declared, file, v.Live)[Shadow] != 0
	return v
}

// Aged returns the view as it stands elapsed later.
func (v View) Aged(elapsed int64) View {
	v.Left, v.RampLeft = max(0, v.Left-elapsed), max(0, v.RampLeft-elapsed)
	return v
}

// DueIn is how long until the breaker changes by itself, if it will.
func (v *View) DueIn() (wait int64, due bool) {
	if v.Ramp > 0 {
		return v.RampLeft, true
	}
	return v.Left, v.Left > 0 || v.Forced && !v.Forever
}

// RampShare is the share of calls, from 0 to 1, that is admitted with left of a ramp to go.
func RampShare(length, left int64) float64 {
	const first = 0.1
	if left <= 0 {
		return 1
	}
	return 1 - (1-first)*float64(left)/float64(length)
}
