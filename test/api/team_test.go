package api_test

import (
	"fmt"
	"net/http"
	"os"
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

func ifMatch(s testfleet.Service, tag string) testfleet.Service {
	s.Header = http.Header{"If-Match": {tag}}
	return s
}

func TestEveryChangeHonoursIfMatch(t *testing.T) {
	s := start(t, server.Options{}).Service
	seen := s.Change("PUT", "dep/override?create=true", `{"state":"closed","actor":"alice","reason":"hers"}`).ETag
	s.Change("POST", "dep/outcomes", `{"outcome":"failure"}`)
	response, err := s.Send(t.Context(), "GET", "/v1/breakers/dep", nil)
	Must(t, err)
	Must(t, response.Body.Close())
	Equal(t, "the header after traffic", response.Header.Get("ETag"), seen)

	bobs := s.Change("PUT", "dep/override", `{"state":"open","actor":"bob","reason":"emergency"}`).ETag
	for path, item := range contract().Paths.Map() {
		for method, operation := range item.Operations() {
			if operation.Extensions["x-role"] == "operator" && strings.Contains(path, "{name}") {
				request := method + " " + fill(path, "dep", "", "") + " " + string(exampleBody(t, operation))
				expect(ifMatch(s, seen), request, 412, "forced open for 1h by bob: emergency")
			} else if operation.Extensions["x-role"] == "operator" && method != "GET" && !strings.Contains(path, "reload") && !strings.Contains(path, "notify") {
				expect(ifMatch(s, seen), method+" "+fill(path, "dep", "", "x")+" "+string(exampleBody(t, operation)), 400, "has no ETag")
			}
		}
	}
	Equal(t, "history", s.Causes("dep"), "forced forced")
	expect(ifMatch(s, "yesterday"), "DELETE /v1/breakers/dep/override", 400, "If-Match")
	expect(ifMatch(s, "*"), "POST /v1/breakers/new/reset?create=true", 404)
	expect(ifMatch(s, seen+", W/"+bobs), "DELETE /v1/breakers/dep/override", 200)
	expect(ifMatch(s, bobs), "DELETE /v1/breakers/dep/override", 412, "released by anonymous")
	expect(s, "DELETE /v1/breakers/dep/override", 200, `"unchanged":true`)
}

func TestAStandingOverrideFromItsRequestToItsEnd(t *testing.T) {
	inbox := NewInbox(t)
	replica := start(t, server.Options{ConfigFile: writeConfig(t, "notify: [{name: audit, format: webhook, match: 'webhooks:a*', url: '"+inbox.URL+"'}]")})
	s := replica.Service
	for fields, cause := range map[string]string{
		`"match":"a b","state":"open","reason":"r"`:                                  "match: pattern",
		`"match":"a","state":"open"`:                                                 "reason is required",
		`"match":"a","state":"open","reason":"r","duration":5`:                       "duration must be a string",
		`"match":"a","state":"open","reason":"r","starts_at":"tomorrow 02:00"`:       "has no zone",
		`"match":"a","state":"open","reason":"r","starts_at":"2020-01-01T00:00:00Z"`: "ago",
		`"match":"a","state":"open","reason":"r","start_at":"now"`:                   `did you mean "starts_at"?`,
	} {
		expect(s, "POST /v1/overrides {"+fields+"}", 400, cause)
	}
	s.Change("POST", "webhooks:a/outcomes", `{"outcome":"success"}`)
	later := s.Stand(`"match":"webhooks:*","state":"CLOSED","starts_at":"tomorrow 11pm +05:30"`)
	Equal(t, "the start, in its zone", later.StartsAt.Format("15:04 -07:00"), "23:00 +05:30")
	expect(s, "GET /v1/breakers", 200, `"upcoming_overrides":[{"id":"`+later.ID)

	const request = `"match":"webhooks:*","state":"open","actor":"alice","duration":"forever"`
	s.Stand(request)
	o := s.Stand(request) // as after a lost reply
	Equal(t, "overrides", len(testfleet.Do[protocol.Standings](s, "GET", "/v1/overrides", "").Overrides), 2)
	expect(s, "POST /v1/breakers/webhooks:new/permits", 200, `"allowed":false`, "forced_open")
	expect(s, "GET /v1/breakers/webhooks:new/events", 200, "forced open forever by alice: test (standing override "+o.ID)
	Eventually(t, "the idle breaker is forced", func() bool { return s.Metric(`circuit_breaker_forced{name="webhooks:a"}`) == 1 })
	Equal(t, "the metric", s.Metric(`breakerd_standing_overrides{status="upcoming"}`), 1)
	expect(s, "DELETE /v1/breakers/webhooks:a/override", 409, o.ID, "webhooks:*")
	expect(s, "DELETE /v1/breakers/webhooks:new", 200)

	expect(s, "DELETE /v1/overrides/"+o.ID+` {"actor":"bob","reason":"over"}`, 200, `"status":"ended"`)
	expect(s, "DELETE /v1/overrides/"+o.ID, 200, `"unchanged":true`, `"actor":"bob"`)
	expect(s, "DELETE /v1/overrides/nothing", 404)
	expect(s, "GET /v1/overrides?all=true", 200, o.ID)
	s.AwaitState("webhooks:a", state.HalfOpen)
	expect(s, "GET /v1/breakers/webhooks:a/events", 200, "released by bob: over")
	Eventually(t, "the receiver hears of the end", func() bool {
		return strings.Contains(fmt.Sprintf("%s", inbox.Letters()), "released from the standing override")
	})
	Equal(t, "the receiver hears of a single breaker", strings.Contains(fmt.Sprintf("%s", inbox.Letters()), `"breaker":"webhooks:a"`), false)
	Equal(t, "the log names a single breaker", strings.Contains(replica.Log.String(), "breaker=webhooks:a"), false)
	Contains(t, replica.Log.String(), `msg="a standing override was set"`, `msg="a standing override was ended"`, "actor=bob")
}

func TestAnExportIsRestoredOnAnotherKindOfStoreAndKeptAcrossARestart(t *testing.T) {
	from := start(t, server.Options{Redis: store.Address{URL: StartRedis(t).URL()}}).Service
	from.Change("PUT", "pay/override?create=true", `{"state":"open","actor":"alice","reason":"café","duration":"2h"}`)
	from.Change("PATCH", "pay/policy?actor=bob&reason=eager", `{"probes":2}`)
	from.Change("PUT", "mail/override?create=true", `{"state":"closed","actor":"carol","reason":"r","duration":"forever"}`)
	from.Stand(`"match":"web*","state":"open","actor":"dave","starts_at":"in 1h"`)
	from.Stand(`"match":"*","state":"open","actor":"erin"`)
	from.Change("POST", "covered/outcomes", `{"outcome":"success"}`)
	// The times of the import itself are left out.
	content := func(s testfleet.Service) string {
		file := testfleet.Do[protocol.Backup](s, "GET", "/v1/export", "")
		for _, b := range file.Breakers {
			if b.Override.At = (time.Time{}); b.Edit != nil {
				b.Edit.At = time.Time{}
			}
		}
		file.ExportedAt = time.Time{}
		return string(wire.JSON(file))
	}
	_, file := from.Try("GET", "/v1/export", "")

	options := server.Options{DataDir: t.TempDir()}
	to := testfleet.Start(t, options)
	to.Force("mail", "open", "1h")
	untouched := content(to.Service)
	expect(to.Service, "POST /v1/import?dry_run=true "+file, 200, `"name":"mail","action":"conflict"`, `"name":"pay","action":"restored"`)
	expect(to.Service, "POST /v1/import "+file, 409, "mail has another override")
	for bad, cause := range map[string]string{
		file[:len(file)-20]: "cut short",
		strings.Replace(file, `export":1`, `export":2,"new":1`, 1):    "upgrade breakerd",
		strings.Replace(file, `"probes":2`, `"probes":2000`, 1):       "out of range",
		strings.Replace(file, `"forever":true`, `"for_ever":true`, 1): "for_ever",
		strings.Replace(file, `"forever":true,`, ``, 1):               "either expires_at or forever",
		strings.Replace(file, `"name":"pay"`, `"name":"mail"`, 1):     "appears twice",
		strings.Replace(file, `"forever":true`, `"forever":"yes"`, 1): "forever cannot be a JSON string",
		strings.Replace(file, `"expires_at":"`, `"expires_at":"x`, 1): "is not a time such as",
		`[]`:              "not what `breakerd export` writes",
		`{"breakers":[]}`: "not what `breakerd export` writes",
	} {
		expect(to.Service, "POST /v1/import?on_conflict=replace "+bad, 400, cause)
	}
	Equal(t, "the store after refusals", content(to.Service), untouched)

	expect(to.Service, "POST /v1/import?on_conflict=keep&actor=frank "+file, 200)
	Equal(t, "the override that was kept", to.Peek("mail").State, state.Open)
	expect(to.Service, "POST /v1/import?on_conflict=replace "+file, 200, `"name":"mail","action":"replaced"`, `"name":"pay","action":"unchanged"`)
	Equal(t, "the import", content(to.Service), content(from))
	expect(to.Service, "GET /v1/breakers/pay/events", 200, "by alice: café (imported by frank)")
	tag := to.Peek("pay").ETag

	to.Stop()
	to = testfleet.Start(t, options)
	Equal(t, "after a restart", content(to.Service), content(from))
	Equal(t, "the tag after a restart", to.Peek("pay").ETag, tag)
	expect(to.Service, "POST /v1/breakers/new/permits", 200, "forced_open")
	expect(to.Service, `POST /v1/import {"breakerd_export":1,"standing_overrides":[],"breakers":[{"name":"old","override":{"state":"open","expires_at":"2020-01-01T00:00:00Z"}}]}`, 200, "expired")
	expect(to.Service, "GET /v1/breakers/old", 404)
}

func TestAnImportUndoesNothingThatAnOperatorHasDoneSinceUnlessTold(t *testing.T) {
	replica := start(t, server.Options{})
	s := replica.Service
	s.Change("PUT", "mail/override?create=true", `{"state":"open","reason":"old","duration":"forever"}`)
	s.Change("PUT", "pay/override?create=true", `{"state":"open","reason":"old","duration":"forever"}`)
	s.Change("PATCH", "db/policy?create=true", `{"probes":2}`)
	old := s.Stand(`"match":"web*","state":"open","actor":"alice"`)
	s.Stand(`"match":"web*","state":"open","actor":"alice","starts_at":"in 10m"`)
	_, file := s.Try("GET", "/v1/export", "")
	actions := func(query, file string) (all string) {
		for _, item := range testfleet.Do[protocol.ImportResult](s, "POST", "/v1/import?actor=frank&"+query, file).Items {
			all += fmt.Sprint(item.Name, " ", item.Action, ",")
		}
		return all
	}
	const unchanged = "db unchanged,mail unchanged,pay unchanged,"
	standing := func() []protocol.Standing {
		return testfleet.Do[protocol.Standings](s, "GET", "/v1/overrides", "").Overrides
	}

	s.Change("DELETE", "mail/override", `{"actor":"bob"}`)
	s.Change("DELETE", "pay/override", `{"actor":"bob"}`)
	s.Change("POST", "pay/reset", "")
	s.Change("PUT", "db/policy?actor=bob", `{}`)
	expect(s, "DELETE /v1/overrides/"+old.ID, 200)
	s.Stand(`"match":"web*","state":"closed","actor":"bob","duration":"5m"`)
	Equal(t, "the plan", strings.Count(actions("dry_run=true", file), "conflict"), 4)
	expect(s, "POST /v1/import?dry_run=true "+file, 200, "released at ", "cleared at ", "for 5m, by bob")

	actions("on_conflict=replace", file)
	Equal(t, "a second import", actions("", file), "web* unchanged,web* unchanged,"+unchanged)
	Equal(t, "overrides after bob's was replaced", len(standing()), 2)
	Equal(t, "who imported", standing()[0].ImportedBy, "frank")
	Contains(t, replica.Log.String(), `msg="a standing override was set" imported_by=frank`)

	changed := strings.Replace(file, `"state":"open"`, `"state":"closed"`, 1)
	actions("on_conflict=replace", changed)
	Equal(t, "a second import of changed terms", actions("", changed), "web* unchanged,web* unchanged,"+unchanged)
	Equal(t, "overrides at the end", len(standing()), 2)
}

func TestAReplicaThatStartsWithAnOldFileIsNoticed(t *testing.T) {
	const old, differ = "policies: {dep: {probes: 2}}", "breakerd_config_policies_differ"
	redis, path := store.Address{URL: StartRedis(t).URL()}, writeConfig(t, old)
	a := start(t, server.Options{Redis: redis, ConfigFile: path})
	Must(t, os.WriteFile(path, []byte("policies: {dep: {probes: 3}}"), 0o600))
	expect(a.Service, "POST /-/reload", 200)
	a.Change("POST", "dep/outcomes", `{"outcome":"success"}`)
	Equal(t, "files differ", a.Metric(differ), 0)

	b := testfleet.Start(t, server.Options{Redis: redis, ConfigFile: writeConfig(t, old)})
	Eventually(t, "the first replica notices", func() bool { return a.Metric(differ) == 1 })
	Contains(t, a.Log.String(), "another replica's config file has replaced the fleet's policies")
	Contains(t, b.Log.String(), "this replica started with other policies than the fleet had")
	expect(a.Service, "GET /v1/breakers/dep/events", 200, "policy from the config file: probes=2")
	expect(a.Service, "GET /v1/status", 200, "this replica's config file has others", strings.TrimPrefix(b.URL, "http://"))
	expect(b.Service, "DELETE /v1/file-policies", 409)

	a.Stop()
	b.Stop()
	bare := testfleet.Start(t, server.Options{Redis: redis})
	Eventually(t, "the policies are seen to have no file", func() bool { return bare.Metric(differ) == 1 })
	expect(bare.Service, "GET /v1/file-policies", 200, `"dep":{"probes":2}`, `"abandoned":true`, "--clear")
	expect(bare.Service, "DELETE /v1/file-policies", 200, `"policies":{}`)
	Equal(t, "the source of probes", bare.Peek("dep").Sources["probes"], "default")
	Equal(t, "files differ", bare.Metric(differ), 0)
}
