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
	// Left is what remains of the cooldown or the override.
	Left     int64 `json:"left_ms,omitempty"`
	Ramp     int64 `json:"ramp_ms,omitempty"`
	RampLeft int64 `json:"ramp_left_ms,omitempty"`
	// ProbeIn is positive while every probe slot is taken.
	ProbeIn int64 `json:"probe_in_ms,omitempty"`
	// Down is how long ago the circuit was last closed.
	Down     int64 `json:"down_ms,omitempty"`
	Declared Layer `json:"declared,omitzero"`
	Live     Layer `json:"live,omitzero"`

	// Share is set while an adaptive breaker is not closed. It is out of FullShare,
	// and applies once Pause has passed. Step numbers the changes of the share.
	Share int64 `json:"share_ppm,omitempty"`
	Step  int64 `json:"step,omitempty"`
	Pause int64 `json:"pause_ms,omitempty"`
	// Prompt asks for each outcome at once, since the fleet admits few calls.
	Prompt bool `json:"prompt,omitempty"`
	// Hang and Usual are what an adaptive breaker has learned: when a call counts
	// as hung, and a time that the slowest healthy calls need.
	Hang  int64 `json:"hang_after_ms,omitempty"`
	Usual int64 `json:"usual_ms,omitempty"`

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
	shortest := min(v.Left, v.Ramp, v.RampLeft, v.ProbeIn, v.Down, v.Pause, v.Hang, v.Usual)
	longest := max(v.Left, v.Ramp, v.ProbeIn, v.Down, v.Pause, v.Hang, v.Usual)
	return v.Name != "" && (v.State == Closed || v.State == HalfOpen || v.State == Open) &&
		shortest >= 0 && longest <= longestView && (v.Ramp == 0 || v.RampLeft <= v.Ramp) && v.Share >= 0 && v.Share <= FullShare
}

// Plain reports whether the view says no more than a client assumes of any name:
// closed, with no override, ramp or live edit.
func (v *View) Plain() bool {
	return v.State == Closed && !v.Forced && v.Ramp == 0 && v.Live.IsZero() && !v.Unreadable
}

// Aged returns the view as it stands elapsed later.
func (v View) Aged(elapsed int64) View {
	v.Left, v.RampLeft, v.ProbeIn = max(0, v.Left-elapsed), max(0, v.RampLeft-elapsed), max(0, v.ProbeIn-elapsed)
	v.Pause = max(0, v.Pause-elapsed)
	if v.State != Closed {
		v.Down += elapsed
	}
	return v
}

// Admitted returns the share of calls that the view admits, from 0 to 1, leaving leased probes aside.
func (v *View) Admitted() float64 {
	switch {
	case v.State == Closed:
		return float64(RampShare(v.Ramp, v.RampLeft)) / RandomRange
	case v.Pause > 0:
		return 0
	}
	return float64(v.Share) / FullShare
}

// DueIn is how long until the breaker changes by itself, if it will.
func (v *View) DueIn() (wait int64, due bool) {
	if v.Ramp > 0 {
		return v.RampLeft, true
	}
	return v.Left, !v.Forever && (v.Forced || v.State == Open && v.Share == 0)
}
