package api_test

import (
	"fmt"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

func permitFor(s testfleet.Service, priority string, cost int) protocol.Permit {
	return testfleet.Do[protocol.Permit](s, "POST", "/v1/breakers/dep/permits", fmt.Sprintf(`{"priority":%q,"cost":%d}`, priority, cost))
}

func TestThePermitsRouteSpendsACallsCost(t *testing.T) {
	s := start(t, server.Options{}).Service
	s.Change("PUT", "dep/policy?create=true", `{"rate_limit":"100/h"}`)
	Equal(t, "60 of 100", permitFor(s, "normal", 60).Allowed, true)
	Equal(t, "40 more", permitFor(s, "normal", 40).Allowed, true)
	for _, priority := range []string{"normal", "critical"} {
		refusal := permitFor(s, priority, 1)
		if refusal.Allowed || refusal.Reason != state.RefusedQuota || refusal.RetryAfter <= 0 {
			t.Fatalf("one more that is %s: got %+v, want a refusal for rate_limit with a wait", priority, refusal)
		}
	}
	b := s.Peek("dep")
	Equal(t, "state, health and refusals", fmt.Sprint(b.State, " ", b.Health, " ", b.Window.Refusals), "closed ok map[rate_limit:2]")
}

func TestThePermitsRouteKeepsTheLastOfAQuotaForCriticalCalls(t *testing.T) {
	s := start(t, server.Options{}).Service
	s.Change("PUT", "dep/policy?create=true", `{"rate_limit":"20/h"}`)
	Equal(t, "the first critical call", permitFor(s, "Critical", 1).Allowed, true)
	spent := 1
	for spent <= 20 && permitFor(s, "background", 1).Allowed {
		spent++
	}
	if spent == 1 || spent >= 20 {
		t.Fatalf("background calls were refused with %d of 20 permits spent; they should get some, and leave some", spent)
	}
	Equal(t, "a critical call after that", permitFor(s, "critical", 1).Allowed, true)
}

func TestABadPriorityOrCostSaysWhatToWriteAndCountsAsNothing(t *testing.T) {
	s := start(t, server.Options{}).Service
	s.Change("PUT", "dep/policy?create=true", `{"rate_limit":"100/h"}`)
	for body, advice := range map[string]string{
		`{"priority":"urgent"}`:        "write critical, normal or background",
		`{"cost":0}`:                   "write a whole number from 1",
		`{"cost":-5}`:                  "write a whole number from 1",
		`{"cost":1.5}`:                 "whole number",
		`{"cost":101}`:                 "parts that cost at most 100",
		`{"policy":{"rate_limit":20}}`: `write "20/s"`,
	} {
		expect(s, "POST /v1/breakers/dep/permits "+body, 400, advice)
	}
	window := s.Peek("dep").Window
	Equal(t, "calls counted", window.Started+window.Refused, 0)
	Equal(t, "the whole limit in one call", permitFor(s, "", 100).Allowed, true)
}

func TestAReportIsAnsweredWithPermitsAndTheResolvedPolicy(t *testing.T) {
	s := start(t, server.Options{}).Service
	receipt := testfleet.Do[wire.Receipt](s, "POST", "/v1/reports", `{"client":"abcdefgh","sequence":1,"breakers":[
		{"name":"dep","policy":{"rate_limit":"10/h","max_wait":"2s","probes":2},"wants":[{"priority":"normal","costs":[4,4,4]}]}]}`)
	policy, permits := receipt.Views[0].Policy, receipt.Grants[0].Permits[0]
	Equal(t, "max_cost, max_wait and the local cooldown", fmt.Sprint(policy.MaxCost, policy.MaxWait, policy.Circuit.Cooldown), "10 2000 30000")
	Equal(t, "permits for the two calls that fit", permits.Count, 8)
	Equal(t, "why the third is refused", permits.Reason, state.RefusedQuota)
}
