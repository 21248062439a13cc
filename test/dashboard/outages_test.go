package dashboard_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

type outage struct {
	fault   fault
	health  protocol.Health
	trouble protocol.Trouble
	// earlier is a trouble that comes first, and may last long enough to begin the incident.
	earlier protocol.Trouble
	// row and page say what is wrong, for whom, why and what happens next.
	row, page []string
	// advice is part of the runbook's row for what the page says.
	advice  string
	clients []experience
}

func failsIf(condition bool) int {
	if condition {
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

func times(n int, each experience) []experience { return slices.Repeat([]experience{each}, n) }

var outages = map[string]outage{
	"total": {
		fault:  func(int, int) int { return failsIf(true) },
		health: protocol.Down, trouble: protocol.Tripped,
		row:     []string{"Down Open", "calls were lost", "http_503", "Next probe in"},
		page:    []string{"Every call but the probes is refused", "For whom Every instance", "http_503", "Next probe in"},
		advice:  "The dependency is down",
		clients: times(6, experience{Failed: true, Refused: true}),
	},
	"brown-out": {
		fault:  func(_, n int) int { return failsIf(n%3 == 2) },
		health: protocol.Degraded, trouble: protocol.Failing,
		row:     []string{"Degraded Closed", "calls failed in the last", "http_503", "It opens at 50% failures"},
		page:    []string{"Losing calls for", "calls a second succeed", "http_503", "It opens at 50% failures"},
		advice:  "A brown-out",
		clients: times(6, experience{Failed: true}),
	},
	"hang": {
		fault: func(_, n int) int {
			if n >= 5 {
				return noAnswer
			}
			return http.StatusOK
		},
		health: protocol.Down, trouble: protocol.Tripped, earlier: protocol.Hanging,
		row:     []string{"Down", "6 calls are stuck", "probe"},
		page:    []string{"Losing calls for", "For whom Every instance", "Every call but the probes", "Calls are not finishing"},
		advice:  "The dependency is down",
		clients: times(6, experience{Hung: true}),
	},
	"two sick instances": {
		fault:  func(instance, _ int) int { return failsIf(instance >= 4) },
		health: protocol.Degraded, trouble: protocol.CutOff,
		row:     []string{"Degraded Closed", "2 of 6 instances have stopped calling: i4 and i5", "http_503", "the rest keep calling"},
		page:    []string{"Losing calls for", "For whom i4, i5", "2 of 6 instances", "http_503", "the rest keep calling"},
		advice:  "Those instances are sick",
		clients: append(times(4, experience{}), times(2, experience{Failed: true, Refused: true})...),
	},
}

func TestOnCallIsToldOfAnOutageFromStartToEnd(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inbox, b := NewInbox(t), newTab(t)
			s := Start(t, server.Options{Redis: store.Address{URL: StartRedis(t).URL()}, ConfigFile: notifying(t, inbox)})
			s.AwaitReady()
			b.do(chromedp.EmulateViewport(390, 740), chromedp.Navigate(s.URL))
			fleet := Join(6, client.Policy{Window: 20 * time.Second, Cooldown: 3 * time.Second, MaxCooldown: 3 * time.Second, Ramp: time.Second}, s.Service)
			calls := keepCalling(t, fleet, outage.fault)

			b.seesAtOnce("#headline", "1 "+string(outage.health)+": dep")
			b.seesAtOnce("li.row", outage.row...)
			b.click("li.row a")
			b.sees("#overview", outage.page...)
			b.seesAtOnce("#overview dl")
			calls.await(t, "the clients do as the page says", func() bool { return slices.Equal(calls.instances, outage.clients) })
			Eventually(t, "the runbook has a row for what the page says", func() bool {
				return strings.Contains(runbookRow(t, b.value(node("#overview")+"?.innerText")), outage.advice)
			})
			Eventually(t, "the metrics are those that page", func() bool {
				return s.Metric(`circuit_breaker_health{name="dep"}`) == float64(outage.health.Severity()) &&
					s.Metric(`circuit_breaker_lost_share{name="dep"}`) >= 0.1
			})
			started := incidentIn(t, inbox.Await(1), "incident.started")
			Eventually(t, "the incident, which is updated each second, has the health that the page showed", func() bool {
				return Do[protocol.Incidents](s.Service, "GET", "/v1/incidents", "").Incidents[0].Health == outage.health
			})

			calls.heal()
			calls.await(t, "every client succeeds again", func() bool { return !slices.Contains(calls.succeeding, false) })
			s.AwaitState("dep", state.Closed)
			// An incident ends after a window without losses, which is long only to ride out a slow machine.
			s.Change("PATCH", "dep/policy", `{"window":"3s"}`)
			ended := incidentIn(t, inbox.Await(2), "incident.ended")
			Equal(t, "the incident that ended", ended.ID, started.ID)
			if outage.earlier == "" || ended.Cause != outage.earlier {
				Equal(t, "its cause", ended.Cause, outage.trouble)
			}
			Equal(t, "its health at worst", ended.Health, outage.health)
			calls.locked(func() {
				// A busy machine can hold a report up until it is dropped. test/virtual holds the counts to 2%.
				if ended.Failed > calls.failures || ended.Failed < calls.failures && ended.Refused == 0 {
					t.Errorf("the incident has %d failures, and the clients had %d", ended.Failed, calls.failures)
				}
			})
			b.sees("#overview", "OK Closed")
			b.sees("#recent-incidents", "Lasted")

			// Messages keep their order, so a repeat would come before this one.
			s.Force("marker", "open", "1h")
			Contains(t, inbox.Await(3).Body, `"type":"override.changed"`)
		})
	}
}

// seesAtOnce is sees, for an element that must be whole on the first screen.
func (b tab) seesAtOnce(selector string, parts ...string) {
	b.t.Helper()
	b.sees(selector, parts...)
	b.await(`((it) => it.getBoundingClientRect().bottom <= innerHeight
		&& [...it.querySelectorAll('*')].every((part) => part.scrollHeight <= part.clientHeight + 1 || part.clientHeight === 0))(` + node(selector) + `)`)
}

// notifying returns a config file whose one receiver is the inbox.
func notifying(t *testing.T, inbox *Inbox) string {
	return configFile(t, fmt.Sprintf("notify: [{name: audit, format: webhook, url: %q, after: 1s}]", inbox.URL))
}

func incidentIn(t *testing.T, letter Letter, wantType string) protocol.Incident {
	t.Helper()
	var message struct {
		Type string
		Data struct{ Incidents []protocol.Incident }
	}
	Must(t, json.Unmarshal([]byte(letter.Body), &message))
	Equal(t, "the message's type", message.Type, wantType)
	Equal(t, "its incidents", len(message.Data.Incidents), 1)
	return message.Data.Incidents[0]
}

var quotingRow = regexp.MustCompile("(?m)^\\| `([^`]+)`.*")

// runbookRow returns the first row that opens by quoting part of an explanation, as a reader would find it.
func runbookRow(t *testing.T, explanation string) string {
	runbook, err := os.ReadFile("../../docs/runbook.md")
	Must(t, err)
	for _, row := range quotingRow.FindAllStringSubmatch(string(runbook), -1) {
		if strings.Contains(explanation, row[1]) {
			return row[0]
		}
	}
	return ""
}
