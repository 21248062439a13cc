package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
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

// eachPair walks a valid JSON object in order, giving each value as bare text.
// Every view and report holds a policy, and json.Decoder's tokens cost more
// than all the rest of handling one.
func eachPair(data []byte, visit func(name, text string) error) error {
	rest, isObject := strings.CutPrefix(strings.TrimSpace(string(data)), "{")
	if !isObject {
		return errors.New(`a policy is an object such as {"failure_percent": 30}`)
	}
	for strings.Contains(rest, ":") {
		var name, text string
		name, rest = cutItem(rest)
		text, rest = cutItem(rest)
		if err := visit(name, text); err != nil {
			return err
		}
	}
	return nil
}

// cutItem takes an object's next key or value, unquoted, and the delimiter after it.
func cutItem(text string) (item, rest string) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case depth == 0 && (c == ':' || c == ',' || c == '}'):
			return unquote(strings.TrimSpace(text[:i])), text[i+1:]
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return text, ""
}

func unquote(item string) string {
	if !strings.HasPrefix(item, `"`) {
		return item
	} else if !strings.Contains(item, `\`) {
		return strings.Trim(item, `"`)
	}
	var text string
	_ = json.Unmarshal([]byte(item), &text) // the whole object is valid
	return text
}
