package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

func TestAWipedStoreIsNotAnEmptyOne(t *testing.T) {
	s, redis := startOnRedis(t)
	s.Force("stripe", "open", "1h")
	b := open(t, s.URL)
	b.lists("stripe")
	redis.Run("FLUSHALL")
	b.sees("#rows", "The store was lost")
	succeed(s.Service, "stripe")
	b.lists("stripe")
	b.sees("#warnings", "The store lost its data", "Overrides")
}

func TestAStoreThatTakesNoWritesIsListedUnderABanner(t *testing.T) {
	s, redis := startOnRedis(t)
	s.Trip("stripe", "1h")
	redis.Run("CONFIG SET min-replicas-to-write 1")
	b := open(t, s.URL)
	b.sees("#banner", "The store takes no writes")
	b.sees("#headline .unknown", "Health is not known. At the last count, 1 down: stripe.")
	b.sees("li.row", "Unknown", "It was down at the last count")
	Equal(t, "the metric", s.Metric(`circuit_breaker_health{name="stripe"}`), -1)
	b.click("li.row a")
	b.sees("#overview", "Unknown", "No call can be counted")
}

func TestTheHistoryOutlastsARestartOfTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	options := server.Options{Listen: FreeAddr(t), DataDir: t.TempDir()}
	s := Start(t, options)
	s.AwaitReady()
	s.Trip("stripe", "10m")
	s.Force("stripe", "open", "1h")
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#history", "Forced open for 1h")
	dates := "[...document.querySelectorAll('#history time')].map((time) => time.dateTime)"
	before := b.value(dates)

	s.Stop()
	b.sees("#banner", "Disconnected")
	Start(t, options)
	b.sees(".connection", "Live")
	b.sees("#history", "Forced open for 1h", "1 of 1 call failed")
	Equal(t, "the times", b.value(dates), before)
}

func TestADeliveryThatKeepsFailing(t *testing.T) {
	t.Parallel()
	inbox := NewInbox(t)
	inbox.Answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	s := Start(t, server.Options{ConfigFile: notifying(t, inbox)})
	s.AwaitReady()
	b := open(t, s.URL)
	b.sees(".connection", "Live")
	b.lacks("body", "audit")

	s.Force("stripe", "open", "1h")
	b.sees("#warnings", "Notifications to “audit” (webhook) are failing", "502", "1 update waiting")
	b.lacks("body", strings.TrimPrefix(inbox.URL, "http://"))
	Equal(t, "the metric that alerts", s.Metric(`breakerd_notify_failing{receiver="audit"}`), 1)
	b.click("#to-incidents")
	b.sees("#warnings", "audit")

	// The runbook's check also cuts the backoff short.
	inbox.Answer(nil)
	Do[protocol.Receiver](s.Service, "POST", "/v1/notify/audit/test", "")
	b.await(node("#warnings") + ".innerText === ''")
}
