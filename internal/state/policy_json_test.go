package state

import (
	"encoding/json"
	"maps"
	"testing"
	"unicode/utf8"
)

func FuzzPairsAgreeWithEncodingJSON(f *testing.F) {
	f.Add(`{}`)
	f.Add(` { "a" : 1 , "b\u0041\"":"x,:}\\" ,"c":{"d":["]",{}]},"":null}`)
	f.Fuzz(func(t *testing.T, object string) {
		var raw map[string]json.RawMessage
		if json.Unmarshal([]byte(object), &raw) != nil || raw == nil || !utf8.ValidString(object) {
			return
		}
		got, want := map[string]string{}, map[string]string{}
		for name, value := range raw {
			text := string(value)
			_ = json.Unmarshal(value, &text) // which changes only a string
			want[name] = text
		}
		err := eachPair([]byte(object), func(name, text string) error { got[name] = text; return nil })
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}
