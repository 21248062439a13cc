package proxy

import (
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
)

func TestBadFlagsAreExplainedWithoutTheirSecrets(t *testing.T) {
	for _, c := range [][3]string{
		{"", "", "at least one --upstream"},
		{"https://me:secret@a.example", "", "write NAME=URL"},
		{"https://a.example/secret?key=secret", "", "write NAME=URL"},
		{"=https://a.example", "", "breaker name"},
		{"a=a.example/secret", "", "starts with http:// or https://"},
		{"a=https://me:secret%zz@a.example", "", "starts with http:// or https://"},
		{"a=http://a.example:70000", "", "above 65535"},
		{"a=http://a.example/,b=http://b.example", "", "its own --upstream"},
		{"a=http://a.example,b=http://b.example", "", "its own --upstream"},
		{"a=http://a.example a=http://b.example", "", "two upstreams are named a"},
		{"a=http://a.example", "rate_limit", "not FIELD=VALUE"},
		{"a=http://a.example", "rate_limt=5/s", "rate_limit"},
		{"a=http://a.example", "b:max_wait=1s", `no upstream is named "b"; there are a`},
		{"a=http://a.example", "max_wait=1s max_wait=2s", "given twice"},
	} {
		_, err := ParseUpstreams(strings.Fields(c[0]), strings.Fields(c[1]))
		if ErrorContains(t, err, c[2]); strings.Contains(err.Error(), "secret") {
			t.Errorf("a secret is in: %v", err)
		}
	}
}

func TestPolicyFlagsBecomeThePolicyInCode(t *testing.T) {
	for settings, want := range map[string]client.Policy{
		"": {},
		"rate_limit=1,200/min max_wait=2s llm:east:max_wait=off": {RateLimit: "1200/m", MaxWait: client.Off},
		"backoff=1.5 shadow=true quorum_percent=off probes=2":    {Backoff: 1.5, Shadow: true, QuorumPercent: client.Off, Probes: 2},
		"adaptive=false":           {Window: 30 * time.Second},
		"adaptive=false window=5s": {Window: 5 * time.Second},
	} {
		upstreams, err := ParseUpstreams([]string{"llm:east=http://a.example"}, strings.Fields(settings))
		Must(t, err)
		Equal(t, settings, asCode(upstreams[0].policy), want)
	}
}

// asCode finds fields by name, so this fails when one is added under another.
func TestEveryFieldOfAPolicyHasItsPlaceInCode(t *testing.T) {
	for field := range state.NumFields {
		var layer state.Layer
		for value := int64(1); !layer.Has(field); value = value*10 + 1 {
			_ = layer.Set(field, value) // until one is in range
		}
		if asCode(layer) == (client.Policy{}) {
			t.Errorf("%s is lost", layer)
		}
	}
}
