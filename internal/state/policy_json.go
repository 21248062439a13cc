package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// MarshalJSON writes the fields that are set, durations and rates as strings.
func (l Layer) MarshalJSON() ([]byte, error) { return Patch{Set: l}.MarshalJSON() }

// UnmarshalJSON skips fields that it does not know, so that a client can read
// a newer service. What people write is read by [Patch], which is strict.
func (l *Layer) UnmarshalJSON(data []byte) error {
	if *l = (Layer{}); string(data) == "{}" { // as in most entries of most reports
		return nil
	}
	var patch Patch
	err := eachField(data, func(name, text string) error {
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
		if specs[f].unit == millis || specs[f].unit == rate {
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
	return eachField(data, p.Add)
}

// eachField visits an object's fields in order, repeats included, with each value as bare text.
func eachField(object []byte, visit func(name, text string) error) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return errors.New(`a policy is an object such as {"failure_percent": 30}`)
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		text := string(value)
		if value[0] == '"' {
			_ = json.Unmarshal(value, &text) // the decoder has checked it
		}
		if err := visit(fmt.Sprint(name), text); err != nil {
			return err
		}
	}
	return nil
}
