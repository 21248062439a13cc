package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// MarshalJSON writes the fields that are set, durations as strings.
func (l Layer) MarshalJSON() ([]byte, error) { return Patch{Set: l}.MarshalJSON() }

// UnmarshalJSON skips fields that it does not know, so that a client can read
// a newer service. What people write is read by [Patch], which is strict.
func (l *Layer) UnmarshalJSON(data []byte) error {
	var patch Patch
	err := eachPair(data, func(name, text string) error {
		if _, unknown := ParseField(name); unknown == nil {
			return patch.Add(name, text)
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
	return eachPair(data, p.Add)
}

// eachPair walks a JSON object in order, giving each value as bare text.
func eachPair(data []byte, visit func(name, text string) error) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first != json.Delim('{') {
		return errors.New(`a policy is an object such as {"failure_percent": 30}`)
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return err
		}
		text := string(raw)
		if raw[0] == '"' {
			if err := json.Unmarshal(raw, &text); err != nil {
				return err
			}
		}
		if err := visit(name, text); err != nil {
			return err
		}
	}
	return nil
}
