package config_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestReceiversAndTheirDefaults(t *testing.T) {
	loaded, err := load(t, `notify:
  - {name: on-call, format: PagerDuty, secret_file: a.token, match: ["stripe:*", db]}
  - {name: chat, format: slack, url: " https://chat.example/hush ", after: 10s, match: db}
  - {name: audit, format: webhook, url: "http://audit.example/hook", secret: whsec_YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFh, after: 0}`)
	Must(t, err)
	want := []config.Receiver{
		{Name: "on-call", Format: config.PagerDuty, Match: state.Patterns{"stripe:*", "db"}, After: time.Minute, URL: "https://events.pagerduty.com/v2/enqueue", Secret: []byte("hush")},
		{Name: "chat", Format: config.Slack, Match: state.Patterns{"db"}, After: 10 * time.Second, URL: "https://chat.example/hush"},
		{Name: "audit", Format: config.Webhook, URL: "http://audit.example/hook", Secret: []byte(strings.Repeat("a", 24))},
	}
	if !reflect.DeepEqual(loaded.Receivers, want) {
		t.Fatalf("got %+v, want %+v", loaded.Receivers, want)
	}
}

func TestAReceiversFaultsNameTheCauseButNoURLOrSecret(t *testing.T) {
	const slack, webhook = "name: a, format: slack, url: 'https://h/hush'", "name: a, format: webhook, url: 'https://h/hush'"
	for fields, want := range map[string]string{
		"format: slack, url: 'https://h/hush'":               "needs a name",
		"name: 'https://h/hush', format: slack":              "needs a name",
		"name: a, format: 'https://h/hush'":                  "webhook, slack or pagerduty",
		"name: a, format: slack":                             "give url or url_file",
		"name: a, format: slack, url: h/hush":                "start with https://",
		"name: a, format: slack, url: 'https://h:hush/'":     "well formed",
		"name: a, format: slack, url: 'https://h/hush x'":    "one word",
		"name: a, format: slack, url: 'https://h/${hush}'":   "not expanded",
		"name: a, format: slack, url:https://h/hush":         "field: value",
		"name: a, format: slack, url_file: 'https://h/hush'": "url_file: no such file",
		"name: a, format: slack, url_file: a.token":          "start with https://",
		"name: a, format: slack, url_file: /dev/null":        "url_file is empty",
		"name: a, format: pagerduty":                         "integration key",
		"name: a, format: pagerduty, secret:hush after: 1s":  "unknown field",
		slack + ", url_file: a.token":                        "not both",
		slack + ", secret: hush":                             "takes no secret",
		slack + ", after: 60":                                "has no unit",
		slack + ", match: []":                                "match is empty",
		slack + ", match: 'a b'":                             "match takes patterns",
		slack + ", macth: a":                                 `did you mean "match"`,
		webhook + ", secret: hush":                           "24 to 64 bytes",
		slack + "}, {" + webhook:                             "given twice",
	} {
		_, err := load(t, "notify:\n  [{"+fields+"}]")
		ErrorContains(t, err, "line 2", want)
		Equal(t, "a secret is in "+err.Error(), strings.Contains(err.Error(), "hush"), false)
	}
}
