package api_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"

	"github.com/breakerd/breakerd/internal/api"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestTheContractIsValidAndHasExactlyTheRoutes(t *testing.T) {
	Must(t, contract().Validate(t.Context()))
	var served, described []string
	Must(t, chi.Walk(new(api.API).Router(), func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		served = append(served, method+" "+route)
		return nil
	}))
	for path, item := range contract().Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
		}
	}
	slices.Sort(served)
	slices.Sort(described)
	Equal(t, "routes", strings.Join(described, "\n"), strings.Join(served, "\n"))
}

func exampleBody(t *testing.T, operation *openapi3.Operation) []byte {
	if operation.RequestBody == nil {
		return nil
	}
	media := operation.RequestBody.Value.Content.Get("application/json")
	example := media.Example
	if example == nil {
		example = media.Schema.Value.Example
	}
	body, err := json.Marshal(example)
	Must(t, err)
	return body
}

func fill(path, name, incident, override string) string {
	return strings.NewReplacer("{name}", name, "{file}", "uplot.min.js", "incidents/{id}", "incidents/"+incident, "{id}", override, "{receiver}", "audit").Replace(path)
}

const tokens = `tokens:
  - {name: wall, role: viewer, token: viewer-secret}
  - {name: checkout, role: client, token: client-secret}
  - {name: ops, role: operator, token: operator-secret}
`

// Each route is sent the contract's own example, so the examples are known to work.
func TestEveryRouteAgainstEveryRole(t *testing.T) {
	receivers := "notify: [{name: audit, format: webhook, url: '" + NewInbox(t).URL + "/hook-secret'}]"
	replica := start(t, server.Options{ConfigFile: writeConfig(t, tokens+receivers)})
	incident := awaitIncident(replica.Service)
	operator := replica.Service
	operator.Token = "operator-secret"
	standing := operator.Stand(`"match":"elsewhere","state":"open"`)
	ranks := []string{"", "wrong", "viewer", "client", "operator"}
	for path, item := range contract().Paths.Map() {
		for method, operation := range item.Operations() {
			needs, _ := operation.Extensions["x-role"].(string)
			if method != "GET" && method != "HEAD" && needs != "operator" && !strings.HasSuffix(path, "s") {
				t.Errorf("%s %s changes things without the operator role", method, path)
			}
			for rank, role := range ranks {
				s, name := replica.Service, operation.OperationID+role
				s.Token = "operator-secret"
				s.Change("POST", name+"/reset?create=true", "")
				want := http.StatusOK
				if rank < slices.Index(ranks, needs) {
					want = map[bool]int{true: http.StatusUnauthorized, false: http.StatusForbidden}[rank < 2]
				}
				if s.Token = role + "-secret"; role == "" {
					s.Token = ""
				}
				if operation.OperationID == "removeFilePolicies" && want == http.StatusOK {
					want = http.StatusConflict // this replica has a file
				}
				target := fill(path, name, incident.ID, standing.ID)
				if path == "/v1/watch" && want == http.StatusOK {
					response, err := s.Send(t.Context(), method, target, nil)
					Must(t, err)
					Must(t, response.Body.Close())
					continue
				}
				expect(s, method+" "+target+" "+string(exampleBody(t, operation)), want)
			}
		}
	}
	Equal(t, "a secret is in the log", strings.Contains(replica.Log.String(), "-secret"), false)
	Contains(t, replica.Log.String(), "token_name=ops")
}
