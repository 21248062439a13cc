package dashboard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

const markup = "<b id=injected>x</b>"

func TestBreakerPageExplains(t *testing.T) {
	s := start(t)
	permit := func(body string) { Do[protocol.Permit](s.Service, "POST", "/v1/breakers/stripe/permits", body) }
	declare(s.Service, "stripe", `"probe_lease":"10m"`)
	permit(`{"instance":"old","policy":{"failure_percent":30}}`)
	permit(`{"instance":"new","policy":{"failure_percent":40}}`)
	succeed(s.Service, "stripe")
	s.Change("POST", "stripe/outcomes", `{"outcome":"failure","instance":"`+markup+`"}`)
	s.Change("PATCH", "stripe/policy", `{"probes":3}`)
	latency := s.Peek("stripe").Latency

	b := openWithPlots(t, s.URL+"/#breaker=strpie")
	b.sees("#overview", "No such breaker")
	b.click(".suggestions a")
	b.sees(".instances", "1 of 4 failing", markup)
	b.sees(".policy", "failure_percent 30% code", "probes 3 live edit", "call_timeout set per process")
	b.sees(".conflict", "failure_percent 30% 40%")
	b.sees(".latency", fmt.Sprintf("p99 %g ms", latency.P99), "call_timeout = "+latency.SuggestedTimeout)
	b.sees("#failures-chart", "Threshold30%")
	b.await("Math.max(...plots[2].data[1]) >= 50")

	s.Trip("stripe", "1ms")
	s.AwaitState("stripe", "half_open")
	permit(`{"instance":"prober"}`)
	b.sees("#overview", "Half-open", "Losing calls for", "1 probe in flight")
	b.sees(".instances", "Probing: 1 of 3 slots", "prober")
	b.sees("#history", "The cooldown ended", "Policy probes=3")
}

func TestCountdownIgnoresTheHostClock(t *testing.T) {
	s := start(t)
	s.Change("PATCH", "stripe/policy?create=true", `{"jitter_percent":0}`)
	s.Trip("stripe", "59s")
	b := newTab(t)
	b.beforeLoad(`
		const Real = Date, ahead = () => Real.now() + 3 * 3600e3;
		Date = class extends Real {
			constructor(time = ahead()) { super(time); }
			static now = ahead;
		};`)
	b.do(chromedp.Navigate(s.URL + "/#breaker=stripe"))
	b.sees("#overview .next", "Next probe in")
	b.await(`/^Losing calls for \d+s$/.test(` + node("#overview .since strong") + ".innerText)")

	s.Force("stripe", "open", "10m")
	b.sees("#overview .next", "It ends in 9m")
}

func TestForceReleaseAndReset(t *testing.T) {
	s := start(t)
	s.Change("PATCH", "stripe/policy?create=true", `{"failure_count":1,"quorum_percent":0,"cooldown":"10m"}`)
	b := open(t, s.URL+"/#breaker=stripe")
	b.click("[value=force-open]")
	b.press(" \r")
	b.await(node("[name=reason]:invalid:focus"))

	// A refresh leaves the dialog, its text and its focus alone, and traffic does not outdate it.
	b.press(kb.Backspace + markup)
	s.Change("POST", "stripe/outcomes", `{"outcome":"failure"}`)
	b.sees("#overview .state", "Open")
	b.press("\t" + kb.ArrowUp + "\t" + markup + "\r")
	b.sees("#overview", "Forced open by "+markup+": "+markup, "It ends in")
	b.sees("#history", markup)
	Equal(t, "injected element", b.value(node("#injected")), "null")
	forced := s.Peek("stripe")
	Equal(t, "reason", forced.Override.Reason, markup)
	Equal(t, "length", forced.Override.ExpiresAt.Sub(forced.Since), 30*time.Minute)

	b.click("[value=release]")
	b.press("over\r")
	b.sees("#overview .state", "Half-open")
	// The button that had the focus has gone.
	b.await(node("#overview button:focus"))

	b.click("[value=reset]")
	b.press("fixed\r")
	b.sees("#history", "Reset by "+markup+": fixed")
	Equal(t, "history", s.Causes("stripe"), "policy_edited failure_count forced released reset")
}

func TestStaleAndDisconnectedDiffer(t *testing.T) {
	s, redis := startOnRedis(t, "appendonly yes", "appendfsync always")
	s.Trip("stripe", "50s")
	b := open(t, s.URL+"/#breaker=stripe")
	b.sees(".connection", "Live")

	redis.Kill()
	b.sees("#banner", "Stale", "its store is down", "last known state")
	b.sees("#overview", "Open", "while the store is down")
	redis.Start()
	b.sees(".connection", "Live")

	s.Stop()
	b.sees("#banner", "Disconnected", "last known state")
	b.sees("#overview", "Open", "out of reach")
}
