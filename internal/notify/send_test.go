package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
)

const (
	key      = "hush0123456789abcdef0123456789ab"
	mentions = "<!channel> & <@U1> <https://example.com|a link>\n- a line of its own"
)

func receiver(f config.Format, url string) *config.Receiver {
	return &config.Receiver{Name: "r", Format: f, URL: url + "/hush/v2/enqueue", Secret: []byte(key)}
}

func starts(n int, change func(*protocol.Incident)) *message {
	var updates []update
	for number := range n {
		i := sampleIncident(fmt.Sprint("stripe-", number))
		change(&i)
		updates = append(updates, update{ID: i.ID, Type: incidentStarted, At: i.StartedAt.UnixMilli(), Breaker: i.Breaker, Incident: &i})
	}
	return newMessage("prod", "r", updates)
}

func asItIs(*protocol.Incident) {}

// wordy gives an incident the longest texts that users can, of the characters that grow most when escaped.
func wordy(i *protocol.Incident) {
	i.Breaker += strings.Repeat("x", 180)
	i.Explanation = strings.Repeat("<é", 1000)
	for range 20 {
		i.Actions = append(i.Actions, *sampleOverride("", strings.Repeat("&", 1000)).Event)
	}
}

func deliver[Body any](t *testing.T, f config.Format, m *message) (body Body, letter Letter) {
	t.Helper()
	in := NewInbox(t)
	Equal(t, "failure", send(t.Context(), receiver(f, in.URL), m), nil)
	letter = in.Await(1)
	Equal(t, "content type", letter.Header.Get("Content-Type"), "application/json")
	Must(t, json.Unmarshal([]byte(letter.Body), &body))
	return body, letter
}

// The system tests also check each signature with the Standard Webhooks library.
func TestAWebhookSignsItsIDTimeAndBody(t *testing.T) {
	m := starts(1, asItIs)
	_, letter := deliver[any](t, config.Webhook, m)
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(m.ID + "." + letter.Header.Get("webhook-timestamp") + "." + letter.Body))
	Equal(t, "signature", letter.Header.Get("webhook-signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	Equal(t, "id", letter.ID(), m.ID)
	Contains(t, letter.Body, `{"type":"incident.started","timestamp":"2027-01-15T08:00:00Z","data":{"namespace":"prod",`,
		`"summary":"[prod] stripe-0 has been down for 1m1s","incidents":[{"id":"id-stripe-0"`, `"kinds":{"timeout":31}`, "- Impact: 31 calls failed")

	unsigned := webhookRequest(&config.Receiver{}, newMessage("prod", "r", []update{sampleOverride("mail", "why")}))
	Equal(t, "signature without a secret", unsigned.headers["webhook-signature"], "")
	Contains(t, string(unsigned.body), `"type":"override.changed"`, `"overrides":[{"breaker":"mail"`, `"actor":"bob","reason":"why"`)
}

func TestALargeWebhookIsSplit(t *testing.T) {
	d := newDesk(t, config.Webhook)
	for i := range 300 {
		d.open(fmt.Sprint("customer-", i))
	}
	d.pass(14)
	told := 0
	for _, m := range d.sent {
		told += len(m.Updates)
		Equal(t, "the body is under 100 kB", len(webhookRequest(&d.receiver, m).body) < 100_000, true)
	}
	Equal(t, "incidents told", told, 300)
}

func TestSlackGetsPlainTextWithinItsLimit(t *testing.T) {
	text := func(m *message) string {
		body, _ := deliver[map[string]any](t, config.Slack, m)
		Equal(t, "mrkdwn", body["mrkdwn"], false)
		got, _ := body["text"].(string)
		if len(got) > 4000 || strings.ContainsAny(got, "<>\ufffd") || strings.Count(got, "&") != strings.Count(got, "&amp;")+strings.Count(got, "&lt;")+strings.Count(got, "&gt;") {
			t.Fatalf("too long at %d bytes, or badly escaped: %s", len(got), got)
		}
		return got
	}
	Equal(t, "an override", text(newMessage("prod", "r", []update{sampleOverride("mail", mentions)})),
		"[prod] mail was forced open for 1h by bob: &lt;!channel&gt; &amp; &lt;@U1&gt; &lt;https://example.com|a link&gt; - a line of its own")
	Contains(t, text(starts(1, func(i *protocol.Incident) { i.Instances = []string{"<!here>"} })),
		"[prod] stripe-0 has been down for 1m1s\n", "(timeout 31) and 400 refused", "instances: &lt;!here&gt;", "incidents --id id-stripe-0")
	Contains(t, text(starts(100, asItIs)), "100 incidents have started: stripe-0, ", "and 95 more\n- stripe-0 has been down", "more, which the dashboard shows")
	Contains(t, text(starts(1, wordy)), "&lt;é", "more, which the dashboard shows")
}

// pagerDutyEvent has the names that PagerDuty documents.
type pagerDutyEvent struct {
	RoutingKey  string `json:"routing_key"`
	EventAction string `json:"event_action"`
	DedupKey    string `json:"dedup_key"`
	Payload     struct {
		Summary, Source, Severity, Component string
		Timestamp                            time.Time
		CustomDetails                        map[string]any `json:"custom_details"`
	}
}

func TestPagerDutyGetsTriggersResolvesAndChanges(t *testing.T) {
	event := func(m *message, path string) pagerDutyEvent {
		e, letter := deliver[pagerDutyEvent](t, config.PagerDuty, m)
		Equal(t, "path", letter.Path, "/hush"+path)
		Equal(t, "routing key", e.RoutingKey, key)
		if utf8.RuneCountInString(e.Payload.Summary) > 1024 || len(e.DedupKey) > 255 || len(letter.Body) > 512_000 {
			t.Fatalf("past a limit, in %d bytes: %.2000s", len(letter.Body), letter.Body)
		}
		return e
	}
	start := starts(1, asItIs)
	trigger := event(start, "/v2/enqueue")
	Equal(t, "action", trigger.EventAction, "trigger")
	Equal(t, "source", trigger.Payload.Source, "breakerd/prod")
	Equal(t, "component", trigger.Payload.Component, "stripe-0")
	Equal(t, "key", trigger.DedupKey, start.ID)
	Contains(t, trigger.Payload.Summary, "stripe-0 has been down for 1m1s. Every call but the probes is refused")
	Contains(t, fmt.Sprint(trigger.Payload.CustomDetails), "web-1, web-2")

	resolve := event(newMessage("prod", "r", []update{{Type: incidentEnded, Incident: start.first().Incident, Announced: start.ID}}), "/v2/enqueue")
	Equal(t, "action", resolve.EventAction, "resolve")
	Equal(t, "key", resolve.DedupKey, trigger.DedupKey)

	change := event(newMessage("prod", "r", []update{sampleOverride("mail", mentions)}), "/v2/change/enqueue")
	Equal(t, "action", change.EventAction, "")
	Contains(t, change.Payload.Summary, "mail was forced open for 1h by bob")

	for severity, messages := range map[string][]*message{
		"critical": {starts(1, wordy), starts(formats[config.PagerDuty].room, wordy)},
		"error":    {starts(2, func(i *protocol.Incident) { i.Health = protocol.Degraded })},
		"warning":  {starts(1, func(i *protocol.Incident) { i.Shadow = true }), newMessage("prod", "r", []update{{Type: storeWiped}})},
		"info":     {newMessage("prod", "r", []update{{Type: tested}})},
	} {
		for _, m := range messages {
			Equal(t, "severity", event(m, "/v2/enqueue").Payload.Severity, severity)
		}
	}
}

func TestEachProvidersRetryRules(t *testing.T) {
	in := NewInbox(t)
	for _, c := range []struct {
		format           config.Format
		status           int
		retryAfter, body string
		remedy           remedy
		wait             time.Duration
		says             string
	}{
		{config.Webhook, 500, "", "the key " + key, retry, 0, "500 Internal Server Error"},
		{config.Webhook, 401, "", "", retry, 0, "401"},
		{config.Webhook, 503, "120", "", retry, 2 * time.Minute, "503"},
		{config.Webhook, 429, "Fri, 01 Jan 2100 00:00:00 GMT", "", retry, time.Hour, "429"},
		{config.Webhook, 429, "-5", "", retry, 0, "429"},
		{config.Webhook, 400, "", "", setAside, 0, "400"},
		{config.Webhook, 410, "", "", retry, time.Hour, "once an hour"},
		{config.Slack, 429, "30", "rate_limited", retry, 30 * time.Second, "(rate_limited)"},
		{config.Slack, 500, "", "no route for /hush", retry, 0, "500"},
		{config.Slack, 400, "", "invalid_payload", drop, 0, "(invalid_payload)"},
		{config.Slack, 403, "", "action_prohibited", retry, time.Hour, "(action_prohibited)"},
		{config.Slack, 410, "", "channel_is_archived", retry, time.Hour, "(channel_is_archived)"},
		{config.PagerDuty, 400, "", "Invalid routing key " + key, drop, 0, "check that the secret"},
		{config.PagerDuty, 429, "", "", retry, 30 * time.Second, "429"},
		{config.PagerDuty, 502, "", "", retry, 0, "502"},
	} {
		in.Answer(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.retryAfter)
			http.Error(w, c.body, c.status)
		})
		got := send(t.Context(), receiver(c.format, in.URL), starts(1, asItIs))
		Equal(t, fmt.Sprint(c.format, " ", c.status), *got, failure{got.reason, c.remedy, c.wait})
		Contains(t, got.reason, c.says)
		Equal(t, "a secret is in "+got.reason, strings.Contains(got.reason, "hush"), false)
	}
	for failures, longest := range map[int]time.Duration{1: time.Second, 3: 4 * time.Second, 1000: time.Minute} {
		if got := backoff(failures); got > longest || got < longest/2 {
			t.Errorf("after %d failures it waits %s", failures, got)
		}
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	in, elsewhere := NewInbox(t), NewInbox(t)
	for _, status := range []int{301, 302, 307, 308} {
		in.Answer(http.RedirectHandler(elsewhere.URL, status).ServeHTTP)
		failed := send(t.Context(), receiver(config.PagerDuty, in.URL), starts(1, asItIs))
		Equal(t, "requests elsewhere", len(elsewhere.Letters()), 0)
		Contains(t, failed.reason, "redirects are not followed")
	}
}

func TestAFailureToConnectIsNamedWithoutTheURL(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	rude := NewInbox(t)
	rude.Answer(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for url, want := range map[string]string{
		"http://user:hush@" + FreeAddr(t): "connection refused",
		untrusted.URL:                     "certificate is not trusted",
		rude.URL:                          "without a valid reply",
		strings.Replace(rude.URL, "http", "https", 1): "speaks plain HTTP",
	} {
		reason := send(t.Context(), receiver(config.Slack, url), starts(1, asItIs)).reason
		Contains(t, reason, want)
		Equal(t, "the URL is in "+reason, strings.Contains(reason, "hush") || strings.Contains(reason, "127.0.0.1"), false)
	}
}
