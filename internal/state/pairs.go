package state

import (
	"encoding/json"
	"strings"
)

// eachPair walks a valid JSON object in order, giving each value as bare text.
// Views and policies are read with it, since encoding/json costs more than all
// the rest of handling one.
func eachPair(object string, visit func(name, text string) error) error {
	for _, rest, _ := strings.Cut(object, "{"); strings.Contains(rest, ":"); {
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
	_ = json.Unmarshal([]byte(item), &text) // a string that is not valid reads as empty
	return text
}
