package api_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

func permit(s testfleet.Service) protocol.Permit {
	return testfleet.Do[protocol.Permit](s, "POST", "/v1/breakers/dep/permits", "")
}

func finish(s testfleet.Service, outcome string, p protocol.Permit) protocol.Breaker {
	return s.Change("POST", "dep/outcomes", fmt.Sprintf(`{"outcome":%q,"permit":%q,"duration_ms":12.5}`, outcome, p.Permit))
}

func TestPermitsAndOutcomesRunABreaker(t *testing.T) {
	replica := start(t, server.Options{})
	s := replica.Service
	expect(s, `POST /v1/breakers/dep/permits {"policy":{"failure_count":2,"cooldown":"1h","ramp":0,"call_timeout":"1s"}}`, 200, `"allowed":true`)
	first := permit(s)
	finish(s, "failure", first)
	b := finish(s, "Failure", first)
	Equal(t, "failures after a resend", b.Window.Failures, 1)
	Equal(t, "sources", b.Sources["failure_count"]+" "+b.Sources["call_timeout"], "code default")
	Equal(t, "state", finish(s, "failure", permit(s)).State, state.Open)
	refusal := permit(s)
	Equal(t, "refusal", !refusal.Allowed && refusal.Reason == "open" && refusal.RetryAfter > 40*60_000, true)
	Contains(t, s.Peek("dep").Summary, "Open for", "2 of 3 calls failed", "Next probe in")

	s.Force("dep", "OPEN", "Forever")
	expect(s, "POST /v1/breakers/dep/reset", 409, "release it first")
	expect(s, "DELETE /v1/breakers/dep", 409)
	Equal(t, "state", s.Change("DELETE", "dep/override", "").State, state.HalfOpen)
	probe := permit(s)
	Equal(t, "one probe", probe.Probe && !permit(s).Allowed, true)
	Equal(t, "state after a success with no permit", finish(s, "success", protocol.Permit{}).State, state.HalfOpen)
	Equal(t, "state", finish(s, "success", probe).State, state.Closed)
	Equal(t, "history", s.Causes("dep"), "failure_count forced released probe_succeeded")
	Equal(t, "suggested timeout", s.Peek("dep").Latency.SuggestedTimeout, "27ms")
	Contains(t, replica.Log.String(), `level=ERROR msg="circuit open"`, `level=WARN msg="circuit half_open"`, `level=INFO msg="circuit closed"`)

	// The whole outage fell between two scrapes.
	Equal(t, "state", s.Metric(`circuit_breaker_state{name="dep"}`), 0)
	Equal(t, "trips", s.Metric(`circuit_breaker_trips_total{name="dep"}`), 1)
	Equal(t, "probes", s.Metric(`circuit_breaker_probes_total{name="dep",outcome="success"}`), 1)
	Equal(t, "failures", s.Metric(`circuit_breaker_calls_total{name="dep",outcome="failure"}`), 2)
	expect(s, "DELETE /v1/breakers/dep", 200)
	expect(s, "GET /v1/breakers/dep", 404)
	Equal(t, "series of a deleted breaker", s.Metric(`circuit_breaker_trips_total{name="dep"}`), -1)
}

func TestAnOutcomeBelongsToTheInstanceOfItsPermit(t *testing.T) {
	s := start(t, server.Options{}).Service
	p := testfleet.Do[protocol.Permit](s, "POST", "/v1/breakers/dep/permits", `{"instance":"web-1","policy":{"min_calls":1}}`)
	Contains(t, finish(s, "failure", p).Summary, "on 1 of 1 instance")
}

func TestAnIdleBreakerBecomesHalfOpenByItself(t *testing.T) {
	s := start(t, server.Options{}).Service
	s.Trip("dep", "50ms")
	Eventually(t, "the metric says half-open", func() bool { return s.Metric(`circuit_breaker_state{name="dep"}`) == 1 })
	Equal(t, "state", s.Peek("dep").State, state.HalfOpen)
	Equal(t, "the slot is still free", permit(s).Probe, true)
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	s := start(t, server.Options{}).Service
	s.Change("POST", "stripe/reset?create=true", "")
	for request, cause := range map[string]string{
		`PUT ~/override {"state":"ajar","reason":"r"}`:                 "[open closed]",
		`PUT ~/override {"state":"open"}`:                              "reason is required",
		`PUT ~/override {"state":"open","reason":"r","duration":30}`:   "duration must be a string",
		`PUT ~/override {"state":"open","reason":"r","duration":"0s"}`: "forever",
		`PUT ~/override {"state":"open","reson":"r"}`:                  `did you mean "reason"?`,
		`PUT ~/override {"state":"open","reason":"r"} x`:               "text after",
		`PUT ~/override {"state":"open"`:                               "not valid JSON",
		"PUT ~/override {\"state\":\"open\",\"reason\":\"\xff\"}":      "UTF-8",
		`PUT ~/override`:                                         "JSON object",
		`PUT ~/override?craete=true {}`:                          `did you mean "create"?`,
		`PATCH ~/policy {"probes":2,"cooldwon":"30s"}`:           `did you mean "cooldown"?`,
		`PUT ~/policy {"cooldown":30}`:                           "has no unit",
		`POST ~/outcomes {"outcome":"ok"}`:                       "success failure ignored",
		`POST ~/outcomes {"outcome":"failure","permit":"x"}`:     "permit is not one",
		`POST ~/outcomes {"outcome":"failure","duration_ms":-1}`: "duration_ms",
		`POST /v1/breakers/new/permits {"policy":{"probes":0}}`:  "probes cannot be turned off",
		`GET /v1/breakers?state=broken`:                          "state is",
		`GET /v1/breakers?limit=0`:                               "limit takes",
		`GET /v1/watch?match=a+b`:                                "match: pattern",
		`POST /v1/reports {"client":"x","sequence":1}`:           "client must be",
		`POST /v1/reports {"client":"abcdefgh","sequence":1,"breakers":[` + strings.Repeat("{},", 1000) + `{}]}`: "over 1000 entries",
	} {
		expect(s, strings.Replace(request, "~", "/v1/breakers/stripe", 1), 400, cause)
	}
	const force = `/override?create=true {"state":"open","reason":"r"}`
	for _, name := range []string{"a#b", "a/b", "a%b", "{a}", "a*", "a b", "\xff", "a%3Ab", strings.Repeat("a", 201)} {
		expect(s, "PUT /v1/breakers/"+url.PathEscape(name)+force, 400, "breaker name")
	}
	expect(s, `PUT /v1/breakers/strpie/override {"state":"open","reason":"r"}`, 404, "did you mean stripe?")
	expect(s, `PUT /v1/breakers/Stripe/policy {}`, 404, "did you mean stripe?")
	expect(s, "PUT /v1/breakers/a/b"+force, 404, "no such route")
	expect(s, "GET /v1/breakers/stripe/reset", 405, "POST")
	expect(s, "POST /v1/reports "+strings.Repeat(" ", 1<<20+1), 413, "1048576 bytes")

	Equal(t, "breakers", len(testfleet.Do[protocol.List](s, "GET", "/v1/breakers", "").Breakers), 1)
	Equal(t, "history", s.Causes("stripe"), "reset")
	if want := (protocol.Window{}); !reflect.DeepEqual(s.Peek("stripe").Window, want) {
		t.Fatalf("the window is %+v, want %+v", s.Peek("stripe").Window, want)
	}
	expect(s, "PUT /v1/breakers/a%3Ab/policy?create=1 \ufeff{\"failure_percent\":\"50%\"}\r\n", 200, `"name":"a:b"`)
}

func TestABadEntryCostsOnlyItselfAndUnknownFieldsAreSkipped(t *testing.T) {
	s := testfleet.Start(t, server.Options{}).Service // no contract: these requests are outside it
	var sent int64
	for entry, cause := range map[string]string{
		`{"name":"b","failures":-1}`:                               "breakers[0]: failures is -1",
		`{"name":"b","successes":1000000001}`:                      "give 0 to 1000000000",
		`{"name":"b","successes":1e30}`:                            "whole number",
		`{"name":"b","slow":1}`:                                    "slow is 1",
		`{"name":"b","latency":{"99":1}}`:                          "latency takes",
		`{"name":"b","policy":{"probes":1000}}`:                    "out of range",
		`{"name":"b","failure_run":1}`:                             "failure_run is 1",
		`{"name":"b","own_per_second":1e308}`:                      "own_per_second is 1e+308",
		`{"name":"b","wants":[{"priority":"urgent"}]}`:             "critical, normal and background",
		`{"name":"b","wants":[{"priority":"normal","costs":[0]}]}`: "each from 1",
		`{"late":{"failures":"1"},"name":"b"}`:                     "late.failures must be a whole number, not string",
		`7`:                                                        "an entry must be an object, not number",
		`{"name":"c"},{"name":"c"}`:                                "appears twice",
	} {
		sent++
		receipt := testfleet.Do[wire.Receipt](s, "POST", "/v1/reports", fmt.Sprintf(
			`{"client":"abcdefgh","sequence":%d,"mood":[1],"breakers":[%s,{"name":"good","successes":1,"colour":{},"policy":{"novel":1}}]}`, sent, entry))
		Equal(t, "rejections for "+entry, len(receipt.Rejected), 1)
		Contains(t, receipt.Rejected[0].Detail, cause)
		Equal(t, "a name for "+entry, receipt.Rejected[0].Name != "", entry != "7")
	}
	Equal(t, "successes counted", s.Peek("good").Window.Successes, sent)
	Equal(t, "a breaker made by a bad entry", s.Peek("b").Name, "")

	for rest, cause := range map[string]string{
		`"sequence":"1"}`:                  "sequence must be a whole number, not string",
		`"sequence":1,"breakers":{}}`:      "breakers must be a list",
		`"sequence":1,"breakers":[{"name"`: "not valid JSON",
		`"sequence":1} x`:                  "not valid JSON",
		`"sequence":1,"breakers":[` + strings.Repeat("{},", wire.MaxEntries) + `{}]}`: "which is the limit",
	} {
		expect(s, `POST /v1/reports {"client":"abcdefgh",`+rest, 400, cause)
	}
}

func TestPolicyLayersAndReload(t *testing.T) {
	path := writeConfig(t, `policies: {"d*": {min_calls: 2, probes: 2}}`)
	s := start(t, server.Options{ConfigFile: path}).Service
	expectPolicy := func(want string) {
		t.Helper()
		var got []string
		b := s.Peek("dep")
		for field, value := range b.Policy.All() {
			if source := b.Sources[field.String()]; source != "default" {
				got = append(got, fmt.Sprint(field, "=", value, ":", source))
			}
		}
		Equal(t, "policy", strings.Join(got, " "), want)
	}
	expect(s, `POST /v1/breakers/dep/permits {"policy":{"min_calls":1,"failure_count":1}}`, 200)
	s.Change("PUT", "dep/policy", `{"probes":3}`)
	s.Change("PATCH", "dep/policy", `{"probe_successes":3}`)
	expectPolicy("min_calls=2:file failure_count=1:code probes=3:live probe_successes=3:live")
	s.Change("PATCH", "dep/policy", `{"probes":null}`)
	expectPolicy("min_calls=2:file failure_count=1:code probes=2:file probe_successes=3:live")
	s.Change("DELETE", "dep/policy", "")

	Must(t, os.WriteFile(path, []byte("policies:\n  dep: {probes: many}"), 0o600))
	expect(s, "POST /-/reload", 400, "line 2", "probes")
	Equal(t, "reload metric", s.Metric("breakerd_config_last_reload_successful"), 0)
	expectPolicy("min_calls=2:file failure_count=1:code probes=2:file")
	Must(t, os.WriteFile(path, []byte("policies:\n  dep: {probes: 4}"), 0o600))
	expect(s, "POST /-/reload", 200)
	Equal(t, "reload metric", s.Metric("breakerd_config_last_reload_successful"), 1)
	expectPolicy("min_calls=1:code failure_count=1:code probes=4:file")
}

func TestListFiltersPagesAndRanks(t *testing.T) {
	s := start(t, server.Options{}).Service
	for name, outcome := range map[string]string{"a:ok": "success", "b:failing": "failure"} {
		s.Change("POST", name+"/outcomes", `{"outcome":"`+outcome+`"}`)
	}
	s.Force("c:forced", "open", "1h")
	s.Trip("d:down", "1h")
	for query, want := range map[string]string{
		"":                         "a:ok b:failing c:forced d:down ",
		"limit=2":                  "a:ok b:failing >b:failing",
		"limit=2&after=b:failing":  "c:forced d:down ",
		"state=OPEN&limit=1":       "c:forced >c:forced",
		"state=open&forced=false":  "d:down ",
		"match=a:*&match=*n,c:":    "a:ok d:down ",
		"q=FAIL":                   "b:failing ",
		"order=worst&limit=3":      "d:down c:forced b:failing ",
		"order=worst&state=closed": "b:failing a:ok ",
	} {
		list, got := testfleet.Do[protocol.List](s, "GET", "/v1/breakers?"+query, ""), ""
		for _, b := range list.Breakers {
			got += b.Name + " "
		}
		Equal(t, query, strings.TrimSuffix(got+">"+list.Next, ">"), want)
	}
	Equal(t, "totals", *testfleet.Do[protocol.List](s, "GET", "/v1/breakers?order=worst&limit=1", "").Totals, protocol.Totals{Open: 2, Closed: 2, Forced: 1, Down: 1, OK: 1, Unknown: 2})
}

func TestReportsCountOnceAndNotWhenLate(t *testing.T) {
	s := start(t, server.Options{Store: store.Options{MaxBreakers: 1}}).Service
	send := func(sequence int, at int64) wire.Receipt {
		return testfleet.Do[wire.Receipt](s, "POST", "/v1/reports", fmt.Sprintf(
			`{"client":"abcdefgh","sequence":%d,"at_ms":%d,"breakers":[{"name":"dep","failures":3},{"name":"extra"}]}`, sequence, at))
	}
	receipt := send(2, 0)
	Contains(t, receipt.Rejected[0].Name+receipt.Rejected[0].Detail, "extra", "--max-breakers")
	send(2, 0)
	send(1, 0)
	Equal(t, "late", send(3, receipt.Now-time.Minute.Milliseconds()).Late, true)
	Equal(t, "failures", s.Peek("dep").Window.Failures, 3)
	expect(s, "POST /v1/breakers/extra/permits", 429, "limit on breakers")
}

func TestAStoreThatIsDownGives503UntilItComesUp(t *testing.T) {
	redis := NewRedis(t)
	s := start(t, server.Options{Redis: store.Address{URL: redis.URL()}}).Service
	for _, request := range []string{
		"GET /-/ready", "GET /v1/watch", "GET /v1/breakers", "GET /v1/breakers/dep", "POST /v1/breakers/dep/permits",
		`PUT /v1/breakers/dep/override?create=true {"state":"open","reason":"r"}`,
		`POST /v1/reports {"client":"abcdefgh","sequence":1,"breakers":[{"name":"dep"}]}`,
	} {
		expect(s, request, 503, "store")
	}
	expect(s, "GET /-/healthy", 200)
	Equal(t, "store_up", s.Metric("breakerd_store_up"), 0)
	redis.Start()
	s.AwaitReady()
	s.Force("dep", "open", "1h")
}

func TestWithoutTokensBrowsersCannotDriveTheService(t *testing.T) {
	s := start(t, server.Options{AllowedHosts: []string{"breakerd.internal"}}).Service
	for _, c := range []struct {
		host, site string
		want       int
	}{
		{"localhost:1", "same-origin", 200}, {"[::1]:1", "", 200}, {"Breakerd.Internal", "", 200},
		{"rebound.example", "same-origin", 403}, {"localhost:1", "cross-site", 403}, {"localhost:1", "same-site", 403},
	} {
		request, err := http.NewRequest("POST", s.URL+"/v1/breakers/dep/reset?create=true", nil)
		Must(t, err)
		request.Host = c.host
		request.Header.Set("Sec-Fetch-Site", c.site)
		response, err := s.HTTP.Do(request)
		Must(t, err)
		Must(t, response.Body.Close())
		Equal(t, c.host+" "+c.site, response.StatusCode, c.want)
	}
}

func TestUsersTextStaysOnOneLineOfTheLog(t *testing.T) {
	replica := start(t, server.Options{})
	b := replica.Change("PUT", "dep/override?create=true", `{"state":"open","reason":"a\nlevel=INFO \u001b[2J|","actor":"<b>"}`)
	Equal(t, "reason", b.Override.Reason, "a\nlevel=INFO \x1b[2J|")
	Equal(t, "default expiry", b.Override.ExpiresAt.Sub(b.Now), time.Hour)
	Contains(t, replica.Log.String(), `actor=<b> reason="a\nlevel=INFO \x1b[2J|"`)
}
