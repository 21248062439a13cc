package api_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// report sends entries from a client that has sent nothing before.
func report(s testfleet.Service, instance string, entries ...string) {
	s.T.Helper()
	body := fmt.Sprintf(`{"instance":%q,"client":%q,"sequence":1,"breakers":[%s]}`, instance, store.NewID(), strings.Join(entries, ","))
	Equal(s.T, "entries rejected", len(testfleet.Do[wire.Receipt](s, "POST", "/v1/reports", body).Rejected), 0)
}

func list(s testfleet.Service, query string) protocol.List {
	s.T.Helper()
	return testfleet.Do[protocol.List](s, "GET", "/v1/breakers?order=worst&"+query, "")
}

func TestEveryBreakerCanBeListedWorstFirstAndSearched(t *testing.T) {
	s := start(t, server.Options{Redis: store.Address{URL: StartRedis(t).URL()}}).Service
	var entries []string
	for i := range 510 {
		entries = append(entries, fmt.Sprintf(`{"name":"webhook:cust-%d","successes":20}`, i))
	}
	// In small reports, so that a busy machine does not run one past the store's timeout.
	for some := range slices.Chunk(append(entries, `{"name":"y-failing","failures":14,"policy":{"adaptive":false}}`, `{"name":"z-down","failures":20}`), 16) {
		report(s, "a", some...)
	}
	first := list(s, "limit=2")
	Equal(t, "the worst", first.Breakers[0].Name+" "+first.Breakers[1].Name, "z-down y-failing")
	Equal(t, "headline", first.Headline.Text, "2 down: z-down and y-failing.")
	seen := map[string]bool{}
	for page := list(s, "limit=200"); ; page = list(s, fmt.Sprint("limit=200&offset=", page.NextOffset)) {
		for _, b := range page.Breakers {
			seen[b.Name] = true
		}
		if page.NextOffset == 0 {
			break
		}
	}
	Equal(t, "breakers reached", len(seen), 512)
	for query, want := range map[string]int{"q=Webhook:*": 510, "q=cust-27*": 11, "q=CUST-27": 11} {
		page := list(s, query+"&health=down")
		Equal(t, query+" rows", len(page.Breakers), 0)
		Equal(t, query+" counts", *page.NameTotals, protocol.Totals{Closed: want, OK: want})
	}
	expect(s, "GET /v1/breakers?health=sick", 400, "degraded")
	expect(s, "GET /v1/breakers?offset=5", 400, "order=worst")
}

func TestHealthAndKindsReachTheMetricsWithBoundedLabels(t *testing.T) {
	s := start(t, server.Options{}).Service
	report(s, "a", `{"name":"dep","successes":500}`)
	report(s, "b", `{"name":"dep","successes":500}`)
	Equal(t, "health", s.Metric(`circuit_breaker_health{name="dep"}`), 0)
	for i := range 40 {
		s.Change("POST", "dep/outcomes", fmt.Sprintf(`{"outcome":"failure","instance":"a","kind":"kind_%d"}`, i))
	}
	expect(s, `POST /v1/breakers/dep/outcomes {"outcome":"success","kind":"timeout"}`, 200)
	report(s, "c", `{"name":"dep","refused":959,"locally_open":true}`)
	Eventually(t, "the metric says degraded", func() bool { return s.Metric(`circuit_breaker_health{name="dep"}`) == 1 })
	Equal(t, "lost", s.Metric(`circuit_breaker_lost_share{name="dep"}`), 0.5)
	Equal(t, "locally open", s.Metric(`circuit_breaker_cut_off_instances{name="dep"}`), 1)
	Equal(t, "other", s.Metric(`circuit_breaker_failures_total{kind="other",name="dep"}`), 40-state.MaxKinds)
	_, page := s.Try("GET", "/metrics", "")
	Equal(t, "series of kinds", strings.Count(page, "circuit_breaker_failures_total{"), state.MaxKinds+1)
	Contains(t, list(s, "").Breakers[0].Explanation, "has stopped calling: c")
}

func TestShadowModeShowsWhatReallyHappened(t *testing.T) {
	s := start(t, server.Options{}).Service
	s.Change("PATCH", "dep/policy?create=true", `{"shadow":true}`)
	for _, instance := range testfleet.Join(1, client.Policy{}, s) {
		for range 20 {
			Equal(t, "result", instance.Return(testfleet.ErrDown), testfleet.ErrDown)
		}
		instance.AwaitState(client.Open)
		for range 280 {
			Equal(t, "result", instance.Return(testfleet.ErrDown), testfleet.ErrDown)
		}
	}
	b := s.Await("dep", "has every failure", func(b protocol.Breaker) bool { return b.Window.Failures+b.Window.Shadowed.Failures == 300 })
	Equal(t, "really refused", b.Window.Refused-b.Window.Shadowed.Refused, 0)
	Equal(t, "health", b.Health, protocol.Degraded)
	Contains(t, b.Summary, "280 calls that would be refused, and 280 failed")
	expect(s, "GET /v1/breakers/dep/events", 200, `"shadow":true`, "(shadow mode)")
	Equal(t, "the metric", s.Metric(`circuit_breaker_shadowed_calls_total{name="dep",outcome="failure"}`), 280)
}

func TestADeletedBreakerSaysByWhom(t *testing.T) {
	replica := start(t, server.Options{})
	s := replica.Service
	report(s, "a", `{"name":"stripe"}`, `{"name":"strife"}`)
	s.Change("DELETE", "stripe", `{"actor":"bob","reason":"retired"}`)
	_, detail := s.Try("GET", "/v1/breakers/stripe", "")
	Contains(t, detail, "ago it was deleted by bob: retired")
	Equal(t, "another name is suggested", strings.Contains(detail, "strife"), false)
	Contains(t, replica.Log.String(), "cause=deleted actor=bob reason=retired")
	report(s, "a", `{"name":"stripe","successes":1}`)
	Equal(t, "who deleted it", s.Peek("stripe").Deleted.Actor, "bob")
	Equal(t, "history", s.Causes("stripe"), "deleted")
}

func TestAWipedStoreSaysSoEvenToAReplicaThatStartsLater(t *testing.T) {
	redis := StartRedis(t)
	s := start(t, server.Options{Redis: store.Address{URL: redis.URL()}}).Service
	wiped := func(s testfleet.Service) bool {
		return testfleet.Do[protocol.Status](s, "GET", "/v1/status", "").StoreWipedAt != nil
	}
	s.Force("stripe", "open", "1h")
	Equal(t, "a new store counts as wiped", wiped(s), false)
	redis.Run("FLUSHALL")
	Eventually(t, "the wipe is noticed", func() bool { return wiped(s) })
	expect(s, "GET /v1/breakers/stripe", 404, "the store lost its data")
	Equal(t, "a later replica knows", wiped(testfleet.OnRedis(t, redis.URL()).Service), true)
}

func TestAReasonIsLimitedInCharacters(t *testing.T) {
	s := start(t, server.Options{}).Service
	const request = `PUT /v1/breakers/dep/override?create=true {"state":"open","reason":"%s"}`
	expect(s, fmt.Sprintf(request, strings.Repeat("障", 1000)), 200)
	expect(s, fmt.Sprintf(request, strings.Repeat("障", 1001)), 400, "reason", "1000")
}
