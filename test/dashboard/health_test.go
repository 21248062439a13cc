package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

// declare creates a breaker with a live edit, whose window outlasts the test.
func declare(s Service, name string, fields ...string) {
	s.T.Helper()
	s.Change("PATCH", name+"/policy?create=true", "{"+strings.Join(append(fields, `"window":"10m"`), ",")+"}")
}

// probe waits for a breaker to be half-open, and reports the outcome of its probe.
func probe(s Service, name, outcome string) {
	s.T.Helper()
	s.AwaitState(name, state.HalfOpen)
	permit := Do[protocol.Permit](s, "POST", "/v1/breakers/"+name+"/permits", "")
	s.Change("POST", name+"/outcomes", fmt.Sprintf(`{"outcome":%q,"permit":%q}`, outcome, permit.Permit))
}

func TestAClosedBreakerSaysWhatItWaitsFor(t *testing.T) {
	s := start(t)
	for _, name := range []string{"quorum", "few", "forced"} {
		declare(s.Service, name)
	}
	s.Force("forced", "closed", "1h")
	for _, instance := range []string{"web-2", "web-3"} {
		(&reporter{Service: s.Service, instance: instance}).send("quorum", `"started":5,"successes":5`)
	}
	web := &reporter{Service: s.Service, instance: "web-1"}
	web.send("quorum", `"started":100,"failures":100,"kinds":{"http_503":70,"timeout":30}`)
	web.send("few", `"started":14,"failures":14`)
	web.send("forced", `"started":50,"failures":50`)

	b := open(t, s.URL)
	b.sees("#headline .down", "2 down: forced and few. 1 degraded: quorum.")
	b.sees("[data-key=quorum]", "100 of 110 calls failed", "http_503 70", "web-1", "only when more than 50% of instances")
	b.sees("[data-key=few]", "14 of 14 calls failed", "only once 20 calls have finished")
	b.sees("[data-key=forced]", "Down Forced closed", "50 of 50 calls failed", "It ends in")
	b.lacks("#rows", "opens at 50%")
	b.click("[data-key=quorum] a")
	b.sees(".kinds", "http_503 70 timeout 30")
	b.sees("#overview .who", "web-1", "1 of 3 instances")
}

func TestCallsThatAreStuckBesideOthersThatSucceedAreShown(t *testing.T) {
	s := start(t)
	declare(s.Service, "stripe")
	b, web := open(t, s.URL+"/#breaker=stripe"), &reporter{Service: s.Service, instance: "web"}
	// A count of running calls lasts only while it is repeated.
	Eventually(t, "the page tells of them", func() bool {
		web.send("stripe", `"started":1,"successes":1,"running":600,"stuck":600`)
		return strings.Contains(b.value(node("#overview .explanation")+"?.innerText"), "600 calls are stuck")
	})
	b.sees("#overview .overview:is(.down, .degraded)", "Closed", "Calls are not finishing", "It opens if no call succeeds")
	Contains(t, runbookRow(t, b.value(node("#overview")+".innerText")), "hang_after=")
}

func TestFailingInstancesAreNamedWhateverTheHealth(t *testing.T) {
	s := start(t)
	declare(s.Service, "stripe")
	(&reporter{Service: s.Service, instance: "web-1"}).send("stripe", `"started":1000,"successes":1000`)
	(&reporter{Service: s.Service, instance: "web-2"}).send("stripe", `"started":30,"failures":30`)
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#overview .who", "web-2", "1 of 2 instances")
	b.sees("#overview", "OK Closed", "30 of 1030 calls failed")
}

func TestARampIsNearTheTopAndExplainsItsLength(t *testing.T) {
	s, redis := startOnRedis(t)
	createHosts(s.Service, 110)
	b := open(t, s.URL)
	b.sees("#headline .unknown", "Too few recent calls")
	s.Trip("stripe", "1ms")
	s.Change("PATCH", "stripe/policy", `{"ramp":"1h"}`)
	// A ramp lasts as long as its outage, so the outage is dated ten minutes back. Only a busy breaker has one.
	redis.Run("HINCRBY breakerd:default:b:stripe down_since -600000")
	(&reporter{Service: s.Service, instance: "web"}).send("stripe", `"refused":1000`)
	probe(s.Service, "stripe", "success")

	b.sees("#headline", ": stripe")
	b.sees("li.row:first-child", "stripe", "Recovering", "% of calls are admitted", "not the policy's 1h")
	b.click("li.row a")
	b.sees("#overview .next", "% of calls are admitted, and all in", "not the policy's 1h")
}

func TestTheHeadlinePutsRealRefusalsFirst(t *testing.T) {
	s := start(t)
	declare(s.Service, "email", `"shadow":true`)
	for _, name := range []string{"email", "postgres", "stripe"} {
		s.Trip(name, "10m")
	}
	s.Force("twilio", "open", "1h")
	(&reporter{Service: s.Service, instance: "web"}).send("twilio", `"refused":9`)
	b := open(t, s.URL)
	b.lists("postgres", "stripe", "twilio", "email")
	b.sees("#headline .down", "2 down: postgres and stripe. 1 forced open: twilio. 1 failing in shadow mode: email.")
	b.sees("[data-key=email]", "Shadow", "no call is really refused")
	b.lacks("[data-key=email]", "Down")
	b.click("#tabs [value=down]")
	b.lists("postgres", "stripe", "twilio")
}

func TestShadowModeShowsRealOutcomes(t *testing.T) {
	s := start(t)
	declare(s.Service, "email", `"shadow":true`, `"cooldown":"10m"`)
	web := &reporter{Service: s.Service, instance: "web"}
	web.send("email", `"started":20,"failures":20`)
	s.AwaitState("email", state.Open)
	web.send("email", `"refused":280,"shadowed":{"refused":280,"successes":0,"failures":280}`)

	b := openWithPlots(t, s.URL+"/#breaker=email")
	b.sees(".recent", "Succeeded 0 Failed 300 Refused 0 Would be refused 280")
	b.sees("#calls-chart", "Would be refused")
	b.await("(([, total, , failed, wouldRefuse]) => String(total) === String(failed) && Math.max(...wouldRefuse) > 0)(plots[0].data)")
	b.sees("#history li:first-child", "Open Shadow")
}

func TestALongOutageKeepsWhoAndWhyInItsHistory(t *testing.T) {
	s, _ := startOnRedis(t)
	declare(s.Service, "stripe", `"backoff":1`)
	s.Change("POST", "stripe/reset", `{"actor":"alice","reason":"new key"}`)
	s.Trip("stripe", "1ms")
	for range 60 {
		probe(s.Service, "stripe", "failure")
	}
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#history", "60 times", "the first at", "1 of 1 call failed", "Reset by alice: new key")
}

func TestADeletedBreakerSaysByWhom(t *testing.T) {
	s := start(t)
	succeed(s.Service, "stripe")
	succeed(s.Service, "stripes")
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees("#overview .state", "Closed")
	s.Change("DELETE", "stripe", `{"actor":"alice","reason":"`+markup+`"}`)
	b.sees("#overview", "This breaker was deleted", "by alice: "+markup)
	b.lacks("#overview", "stripes")

	succeed(s.Service, "stripe")
	b.sees("#overview .deleted", "Deleted by alice", "made anew")
	b.sees("#history", "Deleted by alice")
}
