package state

import (
	"encoding/json"
	"maps"
	"testing"
	"unicode/utf8"

	. "github.com/breakerd/breakerd/internal/testenv"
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
		err := eachPair(object, func(name, text string) error { got[name] = text; return nil })
		if err != nil || !maps.Equal(got, want) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}

func TestParseViewReadsEveryField(t *testing.T) {
	var layer Layer
	Must(t, layer.Set(Cooldown, day))
	want := View{"a:b", 1, "generation", HalfOpen, true, true, 2, 3, 4, 5, 6, layer, layer.Without(Cooldown)}
	Must(t, want.Live.Set(MaxConcurrent, maxCount))
	text, err := json.MarshalIndent(want, "", " ")
	Must(t, err)
	got, err := ParseView(`{"invented":{"name":["x"]},` + string(text[1:]))
	Must(t, err)
	Equal(t, "view", got, want)
	for text, cause := range map[string]string{`<html>`: "a name", `{"name":"a"}`: "a state", `{"version":"x"}`: `"x"`} {
		_, err := ParseView(text)
		ErrorContains(t, err, cause)
	}
}
