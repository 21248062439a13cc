package dashboard_test

import (
	"os"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestAdaptiveBreakerShowsItsShare(t *testing.T) {
	s, file := startWithConfig(t, "{}")
	// The long window puts every call in one step of the chart.
	s.Change("PATCH", "stripe/policy?create=true", `{"window":"1h"}`)
	Must(t, os.WriteFile(file, []byte("policies: {stripe: {adaptive: true, cooldown: 7s}}"), 0o600))
	status, _ := s.Try("POST", "/-/reload", "")
	Equal(t, "the reload's status", status, 200)
	s.Await("stripe", "is adaptive", func(b protocol.Breaker) bool { return b.Adaptive != nil })

	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#overview .next", "100% of calls admitted", "fewer once over 50% fail")
	b.sees(".policy", "cooldown 7s ignored config file", "failure_percent 50% default", "hang_after learned")
	b.sees("#history", "Policy from the config file")

	web := &reporter{Service: s.Service, instance: "web"}
	web.send("stripe", `"started":400,"failures":400,"failure_run":400,"refused":1200`)
	share := protocol.FormatPercent(s.AwaitState("stripe", state.Open).Adaptive.SharePercent)
	b.sees("#overview .next", share+" of calls admitted", "as probes")
	b.sees(".adaptive", "Admitted "+share, "Hung after 10s", "learned")
	b.sees("#admitted-chart", "Admitted25%")
	b.lacks("#overview", "Next probe")
	b.click("#back")
	b.sees("li.row", share+" of calls admitted")

	s.Force("stripe", "open", "1h")
	b.click("li.row a")
	b.click("[value=release]")
	b.sees("#action-effect", "admits a share of calls")
	b.press("over\r")
	b.sees("#overview", "Half-open", "more while they succeed")
	b.lacks("#overview", "probe")
}

func TestATripByInstancesThatCutThemselvesOff(t *testing.T) {
	s := start(t)
	for _, instance := range []string{"web-1", "web-2"} {
		(&reporter{Service: s.Service, instance: instance}).send("stripe", `"refused":5,"cut_off":true`)
	}
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#overview .why", "had stopped their own calls")
	b.lacks("#breaker-page", "instances_cut_off", "Share of calls admitted")
}
