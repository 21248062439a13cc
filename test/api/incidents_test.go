package api_test

import (
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
)

// awaitIncident trips the breaker "troubled", and returns its incident.
func awaitIncident(s testfleet.Service) protocol.Incident {
	s.Token = "operator-secret"
	s.Trip("troubled", "1h")
	var page protocol.Incidents
	Eventually(s.T, "there is an incident", func() bool {
		page = testfleet.Do[protocol.Incidents](s, "GET", "/v1/incidents", "")
		return len(page.Incidents) > 0
	})
	return page.Incidents[0]
}

func TestTheIncidentRoutes(t *testing.T) {
	s := start(t, server.Options{ConfigFile: writeConfig(t, tokens)}).Service
	s.Token = "viewer-secret"
	id := awaitIncident(s).ID
	expect(s, "GET /v1/incidents/"+id, 200, `"breaker":"troubled"`, `"ended_at":null`, `"health":"down"`, `"failed":1`, "troubled has been down")
	expect(s, "GET /v1/incidents?q=TROU*D&ongoing=true", 200, id)
	for _, query := range []string{"match=other", "ongoing=false", "after=" + id} {
		expect(s, "GET /v1/incidents?"+query, 200, `{"incidents":[]}`)
	}
	expect(s, "GET /v1/incidents/"+id+"0", 404, "no incident has the id")
	expect(s, "GET /v1/incidents?after=yesterday", 400, "after takes")
	expect(s, "GET /v1/incidents?limit=1001", 400, "1 to 1000")
}
