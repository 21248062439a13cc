package state

import (
	"errors"
	"strconv"
	"strings"
)

// View is what a client needs to decide calls. Its times are durations from
// the moment it was made, so no host clock matters.
type View struct {
	Name       string `json:"name"`
	Version    int64  `json:"version"`
	Generation string `json:"generation,omitempty"`
	State      State  `json:"state"`
	Forced     bool   `json:"forced,omitempty"`
	Forever    bool   `json:"forever,omitempty"`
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
}

// ParseView reads a view's JSON, as the service writes it, skipping fields that it does not know.
func ParseView(object string) (v View, err error) {
	err = eachPair(strings.ToValidUTF8(object, "\ufffd"), func(name, text string) (err error) {
		var number *int64
		switch name {
		case "name":
			v.Name = text
		case "generation":
			v.Generation = text
		case "state":
			v.State = State(text)
		case "forced":
			v.Forced = text == "true"
		case "forever":
			v.Forever = text == "true"
		case "declared":
			return v.Declared.read(text)
		case "live":
			return v.Live.read(text)
		case "version":
			number = &v.Version
		case "left_ms":
			number = &v.Left
		case "ramp_ms":
			number = &v.Ramp
		case "ramp_left_ms":
			number = &v.RampLeft
		case "probe_in_ms":
			number = &v.ProbeIn
		case "down_ms":
			number = &v.Down
		}
		if number != nil {
			*number, err = strconv.ParseInt(text, 10, 64)
		}
		return err
	})
	if err == nil && (v.Name == "" || v.State == "") {
		err = errors.New("it needs a name and a state")
	}
	return v, err
}

// Plain reports whether the view says no more than a client assumes of any name.
func (v *View) Plain() bool {
	return v.State == Closed && !v.Forced && v.Ramp == 0 && v.Live.IsZero()
}

// Aged returns the view as it stands elapsed later.
func (v View) Aged(elapsed int64) View {
	v.Left, v.RampLeft, v.ProbeIn = max(0, v.Left-elapsed), max(0, v.RampLeft-elapsed), max(0, v.ProbeIn-elapsed)
	if v.State != Closed {
		v.Down += elapsed
	}
	return v
}

// DueIn is how long until the breaker changes by itself, if it will.
func (v *View) DueIn() (wait int64, due bool) {
	if v.Ramp > 0 {
		return v.RampLeft, true
	}
	return v.Left, !v.Forever && (v.Forced || v.State == Open)
}
