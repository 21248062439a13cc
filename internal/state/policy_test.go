package state

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func layerOf(t *testing.T, text string) Layer {
	var patch Patch
	Must(t, json.Unmarshal([]byte(text), &patch))
	return patch.Set
}

func TestPoliciesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		`{"failure_percent":"50%"}`:            `{"failure_percent":50}`,
		`{"Failure_Percent":" 50 % "}`:         `{"failure_percent":50}`,
		`{"failure_percent":50.0}`:             `{"failure_percent":50}`,
		`{"failure_percent":"OFF","ramp":0}`:   `{"failure_percent":0,"ramp":"0s"}`,
		`{"cooldown":"60S","window":"1m 30s"}`: `{"window":"1m30s","cooldown":"1m"}`,
		`{"max_cooldown":"1d","shadow":"Yes"}`: `{"max_cooldown":"24h","shadow":true}`,
		`{"backoff":1.15,"slow_call":"0.25s"}`: `{"slow_call":"250ms","backoff":1.15}`,
	} {
		got, err := json.Marshal(layerOf(t, typed))
		Must(t, err)
		Equal(t, typed, string(got), want)
	}
}

func TestMistypedPoliciesAreRefusedByName(t *testing.T) {
	for typed, want := range map[string]string{
		`{"failure_percent":0.5}`:     `failure_percent: "0.5" is not a whole percentage; for half, write 50`,
		`{"cooldown":30}`:             `cooldown: 30 has no unit; write "30s"`,
		`{"cooldwon":"30s"}`:          `"cooldwon"; did you mean "cooldown"?`,
		`{"cooldown":0}`:              "cooldown cannot be turned off",
		`{"cooldown":"-1s"}`:          "cooldown: -1s is negative",
		`{"cooldown":"10us"}`:         "smallest step",
		`{"failure_percent":101}`:     "failure_percent: 101 is out of range; give 1 to 100",
		`{"quorum_percent":100}`:      "give 1 to 99",
		`{"min_calls":1e300}`:         "min_calls: 1e300 is out of range",
		`{"min_calls":"NaN"}`:         "not a whole number",
		`{"backoff":0.5}`:             "backoff: 0.5 is out of range",
		`{"shadow":"maybe"}`:          "not true or false",
		`{"probes":1,"Probes":null}`:  "probes is given twice",
		`{"window":{"seconds":true}}`: "window: ",
		`[]`:                          "a policy is an object",
	} {
		ErrorContains(t, json.Unmarshal([]byte(typed), new(Patch)), want)
	}
}

func TestLayerSkipsFieldsOfANewerService(t *testing.T) {
	var layer Layer
	Must(t, json.Unmarshal([]byte(`{"probes":2,"invented":1}`), &layer))
	Equal(t, "layer", layer, layerOf(t, `{"probes":2}`))
}

func TestMostSpecificPatternWinsEachField(t *testing.T) {
	file := FilePolicies{
		"*":              layerOf(t, `{"probes":2,"min_calls":2,"failure_count":2}`),
		"stripe:*":       layerOf(t, `{"probes":3,"min_calls":3}`),
		"stripe:charge*": layerOf(t, `{"probes":4}`),
		"stripe:charge":  layerOf(t, `{"probes":5}`),
	}
	Equal(t, "exact", file.For("stripe:charge"), layerOf(t, `{"probes":5,"min_calls":3,"failure_count":2}`))
	Equal(t, "other", file.For("Stripe:charge"), file["*"])
}

func TestNames(t *testing.T) {
	for _, name := range []string{"a", "9", "stripe:charge", "A.b_c-d", strings.Repeat("x", 200)} {
		Must(t, CheckName(name))
	}
	for _, name := range []string{"", "-a", ":a", "a b", "a#", "a/b", "a%", "{a}", "a*", "\xff", "é", "a\n", strings.Repeat("x", 201)} {
		ErrorContains(t, CheckName(name), "breaker name")
	}
}

func TestQuantilesErrLongByLessThanABucket(t *testing.T) {
	latency := Latency{}
	for ms := 1; ms <= 1000; ms++ {
		latency[LatencyBucket(time.Duration(ms)*time.Millisecond)]++
	}
	for q, exact := range map[float64]time.Duration{0.5: 500 * time.Millisecond, 0.99: 990 * time.Millisecond} {
		if got := latency.Quantile(q); got < exact || got > exact*119/100 {
			t.Errorf("quantile %v is %v, want just over %v", q, got, exact)
		}
	}
}

func FuzzPatternAgreesWithARegexp(f *testing.F) {
	for _, seed := range [][2]string{{"stripe:*", "stripe:charge"}, {"a*a", "a"}, {"*b*b", "abb"}, {"**", ""}, {"a*b*c", "acbc"}, {"a", "ab"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, text, name string) {
		pattern, err := ParsePattern(text)
		if err != nil {
			return
		}
		expression := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
		Equal(t, "match", pattern.Match(name), expression.MatchString(name))
	})
}

func FuzzPolicySurvivesARoundTrip(f *testing.F) {
	f.Add(`{"failure_percent":"50%","cooldown":"1h 5m","backoff":1.07,"shadow":true,"probes":null}`)
	f.Fuzz(func(t *testing.T, text string) {
		var patch Patch
		if json.Unmarshal([]byte(text), &patch) != nil {
			return
		}
		written, err := json.Marshal(patch)
		Must(t, err)
		Equal(t, "layer", layerOf(t, string(written)), patch.Set)
	})
}
