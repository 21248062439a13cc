package api_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
)

const scopedToken = `  - {name: search, role: operator, token: scoped-secret, match: ["search:*"]}
`

// firstEvent returns the text of a stream's snapshot, and the rest of the stream.
func firstEvent(s testfleet.Service) (string, *bufio.Reader) {
	response, err := s.Send(s.T.Context(), "GET", "/v1/watch", nil)
	Must(s.T, err)
	s.T.Cleanup(func() { _ = response.Body.Close() })
	stream := bufio.NewReader(response.Body)
	_, _ = stream.ReadString('\n')
	data, err := stream.ReadString('\n')
	Must(s.T, err)
	return data, stream
}

// Everything outside the scope has "troubled" in its name. A route that does not say what a scope does to it fails here.
func TestEveryRouteAgainstAScopedToken(t *testing.T) {
	rest := "policies: {'troubled*': {probes: 2}, 'search:*': {probes: 3}}\nnotify: [{name: troubled-team, format: webhook, url: '" + NewInbox(t).URL + "'}]"
	all := start(t, server.Options{ConfigFile: writeConfig(t, tokens+scopedToken+rest)}).Service
	incident, scoped := awaitIncident(all), all
	all.Token, scoped.Token = "operator-secret", "scoped-secret"
	standing := all.Stand(`"match":"troubled:*","state":"open"`)
	Eventually(t, "the stream has the standing override", func() bool {
		snapshot, _ := firstEvent(all)
		return strings.Contains(snapshot, standing.ID)
	})
	before := all.Causes("troubled")
	for path, item := range contract().Paths.Map() {
		for method, operation := range item.Operations() {
			if operation.Security != nil {
				continue // it needs no token
			}
			body := string(exampleBody(t, operation))
			outside := method + " " + fill(path, "troubled", incident.ID, standing.ID) + " " + body
			switch kind := operation.Extensions["x-scope"]; kind {
			case "name":
				expect(scoped, outside, http.StatusForbidden, "limited to search:*")
				expect(scoped, strings.Replace(outside, "troubled", "missing", 1), http.StatusForbidden)
				all.Change("POST", "search:"+operation.OperationID+"/reset?create=true", "")
				expect(scoped, strings.Replace(outside, "troubled", "search:"+operation.OperationID, 1), http.StatusOK)
			case "body":
				expect(scoped, outside, http.StatusForbidden, "does not cover webhooks:")
				expect(scoped, strings.ReplaceAll(outside, "webhooks:", "search:later:"), http.StatusOK)
			case "item":
				expect(scoped, outside, http.StatusNotFound)
			case "none":
				expect(scoped, outside, http.StatusForbidden, "the whole service")
			case "filter":
				read := func(s testfleet.Service) (text string) {
					if path == "/v1/watch" {
						text, _ = firstEvent(s)
					} else if status, reply := s.Try(method, path, body); status == http.StatusOK {
						text = reply
					}
					return text
				}
				if text := read(scoped); text == "" || strings.Contains(text, "troubled") {
					t.Errorf("%s %s gave a scoped token: %.500s", method, path, text)
				} else if method == "GET" {
					Contains(t, read(all), "troubled")
				} else {
					Contains(t, text, `"rejected":[{"name":"stripe"`, "limited to search:*")
					expect(all, "GET /v1/breakers/stripe", http.StatusNotFound)
				}
			default:
				t.Errorf("%s %s has the x-scope %v", method, path, kind)
			}
		}
	}
	Equal(t, "the history outside the scope", all.Causes("troubled"), before)
	expect(all, "GET /v1/overrides", http.StatusOK, standing.ID)
}

func TestAScopeLimitsSuggestionsHeadlinesWiderOverridesAndTheStream(t *testing.T) {
	path := writeConfig(t, tokens+strings.Replace(scopedToken, "search:*", "search*:web", 1))
	all := start(t, server.Options{ConfigFile: path}).Service
	scoped := all
	all.Token, scoped.Token = "operator-secret", "scoped-secret"
	_, stream := firstEvent(scoped)
	all.Trip("search:wep", "1h")
	all.Force("search1:web", "closed", "1h")
	_, detail := scoped.Try("GET", "/v1/breakers/search:web", "")
	_, suggested, _ := strings.Cut(detail, "did you mean ")
	Equal(t, "suggestions", suggested, "search1:web?")
	list := testfleet.Do[protocol.List](scoped, "GET", "/v1/breakers?order=worst&match=*", "")
	Equal(t, "totals", *list.NameTotals, protocol.Totals{Closed: 1, Forced: 1, Unknown: 1})

	// One that reaches beyond the scope is shown, since it forces the team's breakers, but is not the team's to end.
	wide := all.Stand(`"match":"s*","state":"open","starts_at":"in 1h"`)
	expect(scoped, "GET /v1/overrides", http.StatusOK, wide.ID)
	expect(scoped, "DELETE /v1/overrides/"+wide.ID, http.StatusForbidden, "does not cover s*")
	expect(scoped, "GET /v1/export", http.StatusOK, `"standing_overrides":[]`)
	expect(scoped, `POST /v1/import?on_conflict=replace {"breakerd_export":1,"breakers":[],"standing_overrides":[{"id":"`+wide.ID+
		`","match":"search:web","state":"closed","starts_at":"2026-01-01T00:00:00Z","forever":true}]}`, http.StatusForbidden)

	var seen string
	for !strings.Contains(seen, "search1:web") {
		line, err := stream.ReadString('\n')
		Must(t, err)
		seen += line
	}
	Equal(t, "the stream has another team's breaker", strings.Contains(seen, "search:wep"), false)
	Must(t, os.WriteFile(path, []byte(tokens+scopedToken), 0o600))
	expect(all, "POST /-/reload", http.StatusOK)
	_, err := io.Copy(io.Discard, stream) // a change of scope ends it
	Must(t, err)
}
