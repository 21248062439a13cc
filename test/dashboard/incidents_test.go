package dashboard_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

func TestAnIncidentFromItsStartToItsPostMortem(t *testing.T) {
	s := start(t)
	b := open(t, s.URL+"/#page=incidents")
	b.sees("#incidents-page", "No incidents")

	declare(s.Service, "stripe", `"cooldown":"10m"`)
	web := &reporter{Service: s.Service, instance: "web-1"}
	web.send("stripe", `"started":30,"failures":30,"kinds":{"http_503":20,"timeout":10}`)
	s.AwaitState("stripe", state.Open)
	web.send("stripe", `"refused":1200`)
	b.sees("#incidents-page li.down", "stripe", "Ongoing for", "30 failed, 1,200 refused", "http_503 20, timeout 10")

	b.click("#incidents-page li.row a")
	b.sees("#incident", "Incident of stripe", "As seen then", "30 of 30 calls failed", "the circuit opened 1 time")
	b.sees("#incident .kinds", "http_503 20 timeout 10")
	b.sees("#incident .instances", "web-1")
	s.Change("POST", "stripe/reset", `{"actor":"alice","reason":"`+markup+`"}`)
	s.Change("PATCH", "stripe/policy", `{"window":"1s"}`)
	b.sees("#incident .ended", "Lasted")
	b.sees("#incident pre", "stripe was down for", "alice: "+markup)

	// Without a clipboard, as over plain HTTP, the summary is selected instead.
	summary := Do[protocol.Incidents](s.Service, "GET", "/v1/incidents", "").Incidents[0].Summary
	b.script("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
	b.click("#incident button.copy")
	b.await(fmt.Sprintf("window.copied === %q", summary))
	b.script("Object.defineProperty(navigator, 'clipboard', {value: undefined})")
	b.click("#incident button.copy")
	b.await(fmt.Sprintf("String(getSelection()) === %q", summary))
	b.do(chromedp.EmulateViewport(360, 740))
	b.fitsItsWidth()

	b.click("#incident h1 a")
	b.sees("#recent-incidents", "Lasted", "30 failed")
	s.Change("DELETE", "stripe", `{"reason":"retired"}`)
	b.click("#to-incidents")
	b.sees("#incidents-page li.ended", "stripe", "Lasted")
	b.fitsItsWidth()
	b.script("location.hash = 'incident=unknown'")
	b.sees("#incident", "No such incident")
}

func TestOverAHundredDownAtOnce(t *testing.T) {
	s, _ := startOnRedis(t)
	for i := range 104 {
		s.Trip(fmt.Sprintf("host-%03d", i), "10m")
	}
	b := open(t, s.URL)
	b.sees("#headline", "and 101 more are down")
	b.sees("#tabs", "Down 104")

	Eventually(t, "each has an incident", func() bool {
		return len(Do[protocol.Incidents](s.Service, "GET", "/v1/incidents?limit=200", "").Incidents) == 104
	})
	b.script("window.seen = new Set()")
	for _, page := range []struct {
		link string
		seen int
	}{{"#to-incidents", 50}, {"[data-key=Older]", 100}, {"[data-key=Older]", 104}} {
		b.click(page.link)
		b.await(fmt.Sprintf("(document.querySelectorAll('#incidents-page li.row a').forEach((a) => seen.add(a.text)), seen.size === %d)", page.seen))
	}
	b.lacks("#incidents-page", "Older")
	b.script("location.hash = 'page=incidents&q=host-007'")
	b.sees("#incidents-page h1", "Incidents of host-007")
	b.await("[...document.querySelectorAll('#incidents-page li.row a')].map((a) => a.text).join() === 'host-007'")
}
