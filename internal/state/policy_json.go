package state

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MarshalJSON writes the fields that are set, durations as strings.
func (l Layer) MarshalJSON() ([]byte, error) { return Patch{Set: l}.MarshalJSON() }

// UnmarshalJSON skips fields that it does not know, so that a client can read
// a newer service. What people write is read by [Patch], which is strict.
func (l *Layer) UnmarshalJSON(data []byte) error { return l.read(string(data)) }

func (l *Layer) read(object string) error {
	var patch Patch
	err := eachField(object, func(name, text string) error {
		if f, unknown := ParseField(name); unknown == nil {
			return patch.add(f, text)
		}
		return nil
	})
	*l = patch.Set
	return err
}

// MarshalJSON writes cleared fields as null.
func (p Patch) MarshalJSON() ([]byte, error) {
	out := []byte{'{'}
	for f, value := range p.Set.All() {
		text := f.Format(value)
		if specs[f].unit == millis {
			text = strconv.Quote(text)
		}
		out = fmt.Appendf(out, `"%s":%s,`, f, text)
	}
	for _, f := range p.Clear {
		out = fmt.Appendf(out, `"%s":null,`, f)
	}
	return append(bytes.TrimSuffix(out, []byte{','}), '}'), nil
}

// UnmarshalJSON refuses unknown, repeated and out-of-range fields.
func (p *Patch) UnmarshalJSON(data []byte) error {
	*p = Patch{}
	return eachField(string(data), p.Add)
}

func eachField(object string, visit func(name, text string) error) error {
	if !strings.HasPrefix(strings.TrimSpace(object), "{") {
		return errors.New(`a policy is an object such as {"failure_percent": 30}`)
	}
	return eachPair(object, visit)
}
