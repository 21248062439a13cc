package notify_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

func TestMain(m *testing.M) {
	// These tests mostly wait.
	_ = flag.Set("test.parallel", "10")
	m.Run()
}

func entry(name, format string, in *Inbox) string {
	return fmt.Sprintf("- {name: %s, format: %s, url: '%s/hush', after: 0s}\n", name, format, in.URL)
}

func configure(t *testing.T, opts server.Options, entries ...string) server.Options {
	if opts.ConfigFile == "" {
		opts.ConfigFile = filepath.Join(t.TempDir(), "breakerd.yaml")
	}
	Must(t, os.WriteFile(opts.ConfigFile, []byte("notify:\n"+strings.Join(entries, "")), 0o600))
	return opts
}

func onRedis(redis *Redis) server.Options {
	return server.Options{Redis: store.Address{URL: redis.URL()}}
}

func awaitReceiver(s *Replica, what string, condition func(protocol.Receiver) bool) (r protocol.Receiver) {
	s.T.Helper()
	Eventually(s.T, "the receiver "+what, func() bool {
		r = Do[protocol.Status](s.Service, "GET", "/v1/status", "").Receivers[0]
		return condition(r)
	})
	return r
}

func isFailing(r protocol.Receiver) bool { return r.FailingSince != nil }
func isIdle(r protocol.Receiver) bool    { return r.FailingSince == nil && r.Pending == 0 }

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Error(w, "no "+r.URL.Path, status) }
}

func TestAnOutageMakesOneMessageAtEachEndThoughAnotherReceiverHangs(t *testing.T) {
	t.Parallel()
	slow, chat := NewInbox(t), NewInbox(t)
	slow.Answer(Hang)
	s := Start(t, configure(t, server.Options{}, entry("slow", "webhook", slow), entry("chat", "slack", chat)))
	s.Change("PATCH", "stripe/policy?create=true", `{"window":"3s","failure_count":1,"cooldown":"1h"}`)
	s.Change("POST", "stripe/outcomes", `{"outcome":"failure","kind":"http_503","instance":"web-1"}`)
	Contains(t, chat.Await(1).Body, "[default] stripe has been down", "http_503 1", "web-1")
	s.Change("POST", "stripe/reset", `{"actor":"bob"}`)
	Contains(t, chat.Await(2).Body, "Over: stripe was down", "reset by bob")
	Equal(t, "requests to the one that hangs", len(slow.Letters()), 1)
}

func TestAFailingDeliveryShowsOnEveryReplicaWithoutItsURL(t *testing.T) {
	t.Parallel()
	in := NewInbox(t)
	in.Answer(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "2")
		answering(503)(w, r)
	})
	opts := configure(t, onRedis(StartRedis(t)), entry("audit", "webhook", in))
	replicas := []*Replica{Start(t, opts), Start(t, opts)}
	replicas[0].Force("stripe", "open", "1h")
	for _, s := range replicas {
		got := awaitReceiver(s, "is failing", isFailing)
		Equal(t, "status", got, protocol.Receiver{Name: "audit", Format: "webhook", Pending: 1, FailingSince: got.FailingSince, Error: "it answered 503 Service Unavailable"})
		Equal(t, "failing", s.Metric(`breakerd_notify_failing{receiver="audit"}`), 1)
		Equal(t, "pending", s.Metric(`breakerd_notify_pending{receiver="audit"}`), 1)
	}
	first, second := in.Await(1), in.Await(2)
	Equal(t, "the id", second.ID(), first.ID())
	Equal(t, "the body", second.Body, first.Body)
	Equal(t, "Retry-After was obeyed", second.At.Sub(first.At) >= 2*time.Second, true)
	status, shown := replicas[0].Try("POST", "/v1/notify/audit/test", "")
	Equal(t, "the status of a sample", status, http.StatusFailedDependency)
	in.Answer(nil)
	for _, s := range replicas {
		awaitReceiver(s, "has recovered", isIdle)
		Equal(t, "failing", s.Metric(`breakerd_notify_failing{receiver="audit"}`), 0)
		_, page := s.Try("GET", "/metrics", "")
		shown += page + s.Log.String()
	}
	Contains(t, shown, "audit did not take the sample: it answered 503", "a notification was not delivered", `requests_total{receiver="audit",result="delivered"} 1`)
	Equal(t, "the URL is shown", strings.Contains(shown, "hush") || strings.Contains(shown, strings.TrimPrefix(in.URL, "http://")), false)
}

func TestAReloadSendsWhatIsWaitingToTheNewURL(t *testing.T) {
	t.Parallel()
	archived, fresh := NewInbox(t), NewInbox(t)
	archived.Answer(answering(410))
	opts := configure(t, server.Options{}, entry("chat", "slack", archived))
	s := Start(t, opts)
	s.Change("PUT", "stripe/override?create=true", `{"state":"open","reason":"<!channel>","actor":"bob"}`)
	awaitReceiver(s, "is failing", isFailing)
	configure(t, opts, entry("chat", "slack", fresh))
	Must(t, s.Server.Reload(t.Context()))
	Contains(t, fresh.Await(1).Body, `stripe was forced open for 1h by bob: \u0026lt;!channel\u0026gt;`)
	Equal(t, "requests to the old URL", len(archived.Letters()), 1)
	configure(t, opts)
	Must(t, s.Server.Reload(t.Context()))
	Equal(t, "the metric of a receiver that was removed", s.Metric(`breakerd_notify_failing{receiver="chat"}`), -1)
}

func TestASampleThatArrivesClearsAFailure(t *testing.T) {
	t.Parallel()
	in := NewInbox(t)
	in.Answer(answering(400))
	s := Start(t, configure(t, server.Options{}, "- {name: pager, format: pagerduty, secret: hush, url: '"+in.URL+"'}"))
	s.Force("stripe", "closed", "1h")
	Equal(t, "pending", awaitReceiver(s, "is failing", isFailing).Pending, 0)
	Equal(t, "dropped", s.Metric(`breakerd_notify_dropped_total{receiver="pager"}`), 1)
	in.Answer(nil)
	Do[protocol.Receiver](s.Service, "POST", "/v1/notify/pager/test", "")
	Contains(t, in.Await(2).Body, "A test of breakerd's notifications")
	awaitReceiver(s, "has recovered", isIdle)
}

func TestAWipeIsToldOnceAndDoesNotAnnounceAnIncidentAgain(t *testing.T) {
	t.Parallel()
	in, redis := NewInbox(t), StartRedis(t)
	opts := configure(t, onRedis(redis), entry("audit", "webhook", in))
	s, _ := Start(t, opts), Start(t, opts)
	s.Trip("stripe", "1h")
	Contains(t, in.Await(1).Body, `"type":"incident.started"`)
	Eventually(t, "the message is settled", func() bool { return !redis.Says("HGET breakerd:default:duty:notify:audit state", "sending") })
	redis.Run("FLUSHALL")
	Contains(t, in.Await(2).Body, `"type":"store.wiped"`, "has lost its data")
	s.Force("mail", "open", "1h")
	Contains(t, in.Await(3).Body, `"type":"override.changed"`)
}

func TestAnUnsentMessageOutlastsARestartOfTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	in := NewInbox(t)
	in.Answer(answering(410))
	opts := configure(t, server.Options{DataDir: t.TempDir()}, entry("audit", "webhook", in))
	s := Start(t, opts)
	s.Force("stripe", "open", "1h")
	awaitReceiver(s, "is failing", isFailing)
	s.Stop()
	in.Answer(nil)
	s = Start(t, opts)
	Equal(t, "the id", in.Await(2).ID(), in.Await(1).ID())
	s.Change("DELETE", "stripe/override", `{"actor":"bob"}`)
	Contains(t, in.Await(3).Body, "stripe was released by bob")
}
