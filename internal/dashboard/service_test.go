package dashboard_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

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
	s.Force("stripe", "open", "1h")
	redis.Run("CONFIG SET maxmemory 1")
	b := open(t, s.URL)
	b.sees("#banner", "The store takes no writes")
	b.lists("stripe")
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
	dates := node("#overview .since small") + ".innerText + [...document.querySelectorAll('#history time')].map((time) => time.dateTime)"
	before := b.value(dates)

	s.Stop()
	b.sees("#banner", "Disconnected")
	Start(t, options)
	b.sees(".connection", "Live")
	b.sees("#history", "Forced open for 1h", "1 of 1 call failed")
	Equal(t, "the times", b.value(dates), before)
}

func TestADeliveryThatKeepsFailing(t *testing.T) {
	s := start(t)
	status := Do[protocol.Status](s.Service, "GET", "/v1/status", "")
	status.Receivers = []protocol.Receiver{
		{Name: "chat", Format: "slack"},
		{Name: "audit", Format: "webhook", Pending: 2, FailingSince: new(time.Now()), Error: markup},
	}
	var mended atomic.Bool
	p := proxyTo(s)
	p.use(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/v1/status" || mended.Load() {
			return false
		}
		w.Write(protocol.JSON(status))
		return true
	})
	b := open(t, p.URL)
	b.sees("#warnings", "Notifications to “audit” (webhook) are failing", markup, "2 updates waiting")
	b.lacks("#warnings", "chat")
	b.click("#to-incidents")
	b.sees("#warnings", "audit")
	mended.Store(true)
	b.await(node("#warnings") + ".innerText === ''")
}
