package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/breakerd/breakerd/internal/state"
)

const (
	// lineBuffer holds a view.
	lineBuffer = 1024
	// maxFrame leaves room for a snapshot of every breaker that the default limit allows.
	maxFrame = 64 << 20
)

// Snapshot replaces all that a reader knows. A name that it lacks is closed, with no override or live edit.
type Snapshot struct {
	Now      int64 `json:"now_ms"`
	Protocol int   `json:"protocol,omitempty"`
	// Identity changes when the store has been wiped, and with the config file's policies.
	Identity string `json:"identity,omitempty"`
	// Configured holds the patterns for which the config file has a policy.
	Configured []state.Pattern `json:"configured,omitempty"`
	Views      []state.View    `json:"views"`
	// Standing holds the standing overrides that are not over. Each beats those after it.
	Standing []StandingView `json:"standing,omitempty"`
	// ReadOnly says that the store takes no writes, so no heartbeat will follow and no report will count.
	ReadOnly bool `json:"read_only,omitempty"`
}

// StandingView is what a client needs of a standing override. Its times are durations from its arrival.
type StandingView struct {
	ID       string        `json:"id"`
	Match    state.Pattern `json:"match"`
	State    state.State   `json:"state"`
	StartsIn int64         `json:"starts_in_ms,omitempty"`
	// EndsIn is 0 for one that lasts for ever.
	EndsIn int64 `json:"ends_in_ms,omitempty"`
}

// StandingViewOf returns the view of an override that is not over.
func StandingViewOf(o *state.Standing, now int64) StandingView {
	return StandingView{ID: o.ID, Match: o.Match, State: o.State, StartsIn: max(0, o.From-now), EndsIn: max(0, o.Until-now)}
}

// UnmarshalJSON never fails. One that cannot be read is left empty, and so matches no name.
func (v *StandingView) UnmarshalJSON(data []byte) error {
	type fields StandingView
	if json.Unmarshal(data, (*fields)(v)) != nil || v.State != state.Open && v.State != state.Closed || min(v.StartsIn, v.EndsIn) < 0 {
		*v = StandingView{}
	}
	return nil
}

// Heartbeat proves that the store is alive.
type Heartbeat struct {
	Now int64 `json:"now_ms"`
}

// Frame is one server-sent event of the stream. One of its fields is set.
type Frame struct {
	Snapshot  *Snapshot
	View      *state.View
	Heartbeat *Heartbeat
}

// Encode returns the event's bytes.
func (f Frame) Encode() []byte {
	switch {
	case f.Snapshot != nil:
		return encodeEvent("snapshot", f.Snapshot)
	case f.View != nil:
		return encodeEvent("view", f.View)
	default:
		return encodeEvent("heartbeat", f.Heartbeat)
	}
}

func encodeEvent[T Snapshot | state.View | Heartbeat](event string, payload *T) []byte {
	data, _ := json.Marshal(payload) // these types cannot fail
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", event, data)
}

// ReadStream hands each event to visit until the stream ends, which is always
// an error. It skips kinds of event that it does not know.
func ReadStream(r io.Reader, visit func(Frame)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, lineBuffer), maxFrame)
	var event, data []byte
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(":"))
		switch {
		case string(field) == "event":
			event = append(event[:0], bytes.TrimSpace(value)...)
		case string(field) == "data":
			if data = append(append(data, value...), '\n'); len(data) > maxFrame {
				return bufio.ErrTooLong
			}
		case len(lines.Bytes()) == 0:
			frame, err := decodeEvent(event, data)
			if err != nil {
				return fmt.Errorf("a %s event: %w", event, err)
			}
			if frame != (Frame{}) {
				visit(frame)
			}
			if event, data = event[:0], data[:0]; cap(data) > lineBuffer { // a snapshot's room is not worth keeping
				data = nil
			}
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return io.EOF
}

func decodeEvent(event, data []byte) (frame Frame, err error) {
	switch string(event) {
	case "snapshot":
		err = json.Unmarshal(data, &frame.Snapshot)
	case "view":
		err = json.Unmarshal(data, &frame.View)
		if frame.View != nil && frame.View.Name == "" {
			frame.View = nil
		}
	case "heartbeat":
		err = json.Unmarshal(data, &frame.Heartbeat)
	}
	return frame, err
}
