package notify

import (
	"net/http"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// An event of the Events API v2 may have 512 KB, and JSON can make six bytes of each in the details.
const (
	pagerDutySummary  = 1024
	pagerDutyDetails  = 80_000
	pagerDutyThrottle = 30 * time.Second
)

type pagerDutyBody struct {
	RoutingKey string            `json:"routing_key"`
	Action     string            `json:"event_action,omitempty"`
	DedupKey   string            `json:"dedup_key,omitempty"`
	Payload    *pagerDutyPayload `json:"payload,omitempty"`
}

type pagerDutyPayload struct {
	Summary   string            `json:"summary"`
	Source    string            `json:"source"`
	Severity  string            `json:"severity,omitempty"`
	Timestamp time.Time         `json:"timestamp"`
	Component string            `json:"component,omitempty"`
	Class     string            `json:"class,omitempty"`
	Details   map[string]string `json:"custom_details,omitempty"`
}

func pagerDutyRequest(r *config.Receiver, m *message) request {
	first, url := m.first(), r.URL
	payload := &pagerDutyPayload{Summary: m.title(), Source: "breakerd/" + m.Namespace, Timestamp: state.Time(first.At)}
	if lines := m.lines(); len(lines) > 0 {
		payload.Details = map[string]string{"details": cut(strings.Join(lines, "\n"), pagerDutyDetails)}
	}
	body := pagerDutyBody{RoutingKey: string(r.Secret), Payload: payload}
	switch first.Type {
	case incidentEnded:
		body.Action, body.DedupKey, body.Payload = "resolve", first.Announced, nil
	case overrideChanged:
		// A change event is shown beside incidents, and wakes nobody for what an operator chose to do.
		if base, standard := strings.CutSuffix(url, "/enqueue"); standard {
			url = base + "/change/enqueue"
		}
	default:
		body.Action, body.DedupKey, payload.Severity = "trigger", m.ID, pagerDutySeverity(m)
		if i := first.Incident; i != nil && len(m.Updates) == 1 {
			// The summary is all that a text message or a call gives.
			payload.Summary += ". " + i.Explanation
			payload.Component, payload.Class = i.Breaker, string(i.Cause)
		}
	}
	payload.Summary = cut(strings.Join(strings.Fields(payload.Summary), " "), pagerDutySummary)
	return request{url: url, body: wire.JSON(body)}
}

// takesChanges is false for the key of a global orchestration or ruleset, with which PagerDuty refuses change events.
func takesChanges(r *config.Receiver) bool {
	return r.Format != config.PagerDuty || !strings.HasPrefix(string(r.Secret), "R")
}

// pagerDutySeverity is that of the worst update.
func pagerDutySeverity(m *message) string {
	if m.first().Type == tested {
		return "info"
	}
	worst := 0
	for _, u := range m.Updates {
		if u.Incident != nil && !u.Incident.Shadow {
			worst = max(worst, u.Incident.Health.Severity())
		}
	}
	return [...]string{"warning", "error", "critical"}[worst]
}

func judgePagerDuty(_ *config.Receiver, f *failure, status int, _ string) {
	switch status {
	case http.StatusBadRequest:
		f.remedy = drop
		f.reason += "; check that the secret is the key of a service's Events API v2 integration"
	case http.StatusTooManyRequests:
		f.wait = max(f.wait, pagerDutyThrottle)
	}
}
