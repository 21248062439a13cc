package dashboard_test

import (
	"os"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestAnAdaptiveBreakerSaysWhatTheFleetIsHeldTo(t *testing.T) {
	s, file := startWithConfig(t, "{}")
	s.Change("PATCH", "stripe/policy?create=true", `{"window":"1h"}`)
	b := openWithPlots(t, s.URL+"/#breaker=stripe")
	b.sees(".mode", "Window mode", "A live edit sets window")

	Must(t, os.WriteFile(file, []byte("policies: {stripe: {adaptive: true, cooldown: 7s}}"), 0o600))
	status, _ := s.Try("POST", "/-/reload", "")
	Equal(t, "the reload's status", status, 200)
	b.sees(".mode", "Adaptive mode", "Its limit None", "The config file sets adaptive", "stuck after 10s, which is learned")
	b.sees("#overview", "Unknown Closed", "No call has finished")
	b.sees(".policy", "cooldown 7s ignored config file", "failure_percent 50% default")
	b.sees("#history", "Policy from the config file")

	web := &reporter{Service: s.Service, instance: "web"}
	web.send("stripe", `"started":400,"failures":400,"failure_run":400,"refused":1200`)
	limit := protocol.FormatRate(s.AwaitState("stripe", state.Open).Adaptive.Limit)
	b.sees("#overview .next", "held to "+limit+" call", "a second")
	b.sees(".mode", "Its limit "+limit+"/s", "Served 0/s")
	b.await("Math.max(...plots[1].data[1]) === 25")
	b.lacks("#overview", "Next probe")
	b.click("#back")
	b.sees("li.row", "held to "+limit+" call")

	s.Force("stripe", "open", "1h")
	b.click("li.row a")
	b.click("[value=release]")
	b.sees("#action-effect", "held to a rate")
	b.press("over\r")
	b.sees("#overview", "Half-open", "held to", "more as they succeed")
	b.lacks("#overview", "probe")
}

func TestAThrottledBreakerSaysWhatCutItsLimit(t *testing.T) {
	s := start(t)
	web := &reporter{Service: s.Service, instance: "web"}
	Eventually(t, "stripe is limited", func() bool {
		web.send("stripe", `"started":20,"successes":12,"failures":8,"kinds":{"http_429":8}`)
		return s.Peek("stripe").State == state.HalfOpen
	})
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#overview .why", "The dependency throttled its callers")
	b.sees("#overview .next", "held to", "calls a second")
	b.sees("#overview .trend", "calls a second succeed")
}

func TestABreakerAtItsRateLimitIsOK(t *testing.T) {
	s := start(t)
	declare(s.Service, "geocoder", `"rate_limit":"20/s"`, `"max_wait":"2s"`)
	b := open(t, s.URL)
	(&reporter{Service: s.Service, instance: "web"}).send("geocoder", `"started":20,"successes":20,"refused":31,"refusals":{"rate_limit":31}`)
	b.sees("li.row", "OK Closed", "at its rate_limit of 20/s, which refused 31 calls")
	b.sees("#headline .ok", "Nothing is down")
	b.click("li.row a")
	b.sees(".quota", "Rate limit 20/s Max wait 2s Refused 31")
	b.sees(".refusals", "rate_limit 31")
	b.click("[value=force-closed]")
	b.sees("#action-effect", "The rate_limit of 20/s still holds")
}

func TestATripByInstancesThatAreLocallyOpen(t *testing.T) {
	s := start(t)
	declare(s.Service, "stripe")
	for _, instance := range []string{"web-1", "web-2"} {
		(&reporter{Service: s.Service, instance: instance}).send("stripe", `"started":1,"failures":1,"refused":5,"locally_open":true`)
	}
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#history", "had stopped their own calls")
	b.lacks("#breaker-page", "instances_cut_off", "Share of calls admitted")
}
