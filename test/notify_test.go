package test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

var signingSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte("thirty-two bytes of signing key."))

// notifying prepares two replicas that share a Redis and a webhook.
func notifying(t *testing.T) (a, b *replica, in *Inbox) {
	in = NewInbox(t)
	config := write(t, t.TempDir(), "breakerd.yaml", fmt.Sprintf(
		"policies: {'*': {window: 3s, failure_count: 1, cooldown: 1h}}\nnotify: [{name: audit, format: webhook, url: %q, secret: %q, after: 0s}]", in.URL, signingSecret))
	flags := []string{"--redis", StartRedis(t).URL(), "--config", config}
	return newReplica(t, flags...), newReplica(t, flags...), in
}

type webhook struct {
	Type string
	Data struct{ Incidents []protocol.Incident }
}

func verified(t *testing.T, letter Letter) (body webhook) {
	t.Helper()
	verifier, err := webhooks.NewWebhook(signingSecret)
	Must(t, err)
	Must(t, verifier.Verify([]byte(letter.Body), letter.Header))
	Must(t, json.Unmarshal([]byte(letter.Body), &body))
	return body
}

func TestKillingTheDeliveringReplicaLosesNoMessage(t *testing.T) {
	quick(t)
	first, second, in := notifying(t)
	in.Answer(Hang)
	// Being alone, the first replica is the one that records and delivers.
	first.start().Change("POST", "stripe/outcomes", `{"outcome":"failure"}`)
	unanswered := in.Await(1)
	second.start().Change("POST", "stripe/reset", "")
	first.Force("mail", "open", "1h")
	first.Kill()
	in.Answer(nil)

	again := in.Await(2)
	Equal(t, "the id", again.ID(), unanswered.ID())
	Equal(t, "the body", again.Body, unanswered.Body)
	in.Await(4)
	byType := map[string]webhook{}
	for _, letter := range in.Letters() {
		body := verified(t, letter)
		byType[body.Type] = body
	}
	Equal(t, "types of message", len(byType), 3)
	Equal(t, "the incident that ended", byType["incident.ended"].Data.Incidents[0].ID, byType["incident.started"].Data.Incidents[0].ID)
}

func TestTwoReplicasTellOfAHundredBreakersOnceInAFewMessages(t *testing.T) {
	quick(t)
	a, b, in := notifying(t)
	replicas := []*replica{a.start(), b.start()}
	for half, s := range replicas {
		var entries []string
		for i := range 50 {
			entries = append(entries, fmt.Sprintf(`{"name":"customer-%d","started":5,"failures":5}`, 50*half+i))
		}
		Do[wire.Receipt](s.Service, "POST", "/v1/reports", `{"instance":"web","client":"abcdefgh","sequence":1,"breakers":[`+strings.Join(entries, ",")+`]}`)
	}
	timesTold := func() map[string]int {
		times := map[string]int{}
		for _, letter := range in.Letters() {
			for _, incident := range verified(t, letter).Data.Incidents {
				times[incident.Breaker]++
			}
		}
		return times
	}
	for n := 1; len(timesTold()) < 100; n++ {
		in.Await(n)
	}
	// By the time that this arrives, the other replica has had two steps in which to repeat them.
	before := len(in.Letters())
	b.Force("mail", "open", "1h")
	Equal(t, "the next message", verified(t, in.Await(before+1)).Type, "override.changed")
	for name, times := range timesTold() {
		Equal(t, "messages about "+name, times, 1)
	}
	if t.Logf("%d messages", before); before > 3 {
		t.Errorf("a hundred breakers made %d messages", before)
	}
}
