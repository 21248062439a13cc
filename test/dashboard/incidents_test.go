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
	b.sees("#incident", "Incident of stripe", "Of the last 30 calls made, 30 failed", "the circuit opened 1 time")
	b.sees("#incident .kinds", "http_503 20 timeout 10")
	b.sees("#incident .instances", "web-1")
	s.Change("POST", "stripe/reset", `{"actor":"alice","reason":"`+markup+`"}`)
	s.Change("PATCH", "stripe/policy", `{"window":"1s"}`)
	b.sees("#incident .ended", "Ended was down", "Lasted")
	b.sees("#incident pre", "stripe was down for", "alice: "+markup)

	// Without a clipboard, as over plain HTTP, the summary is selected instead.
	summary := Do[protocol.Incidents](s.Service, "GET", "/v1/incidents", "").Incidents[0].Summary
	b.script("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
	b.click("#incident button.copy")
	b.await(fmt.Sprintf("window.copied === %q", summary))
	b.sees("#toast", "Copied")
	b.await(node("#toast") + ".innerText === ''")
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
	b.sees("#headline", "104 down: host-000")
	b.sees("#tabs", "Down 104")

	Eventually(t, "each has an incident", func() bool {
		return len(Do[protocol.Incidents](s.Service, "GET", "/v1/incidents?limit=200", "").Incidents) == 104
	})
	b.script("window.seen = new Set()")
	for _, page := range []struct {
		link string
		seen int
	}{{"#to-incidents", 100}, {"[data-key=Older]", 104}} {
		b.click(page.link)
		b.await(fmt.Sprintf("(document.querySelectorAll('#incidents-page li.row a').forEach((a) => seen.add(a.text)), seen.size === %d)", page.seen))
	}
	b.lacks("#incidents-page", "Older")
	b.click("#incident-search")
	b.typeKeys("host-007")
	b.listsIncidents("host-007")
	b.click("#incidents-page li.row a")
	b.click("#back-to-incidents")
	b.isAt("host-007")
	Equal(t, "the search on coming back", b.value(node("#incident-search")+".value"), "host-007")
}

func (b tab) listsIncidents(names string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll('#incidents-page li.row a')].map((a) => a.text).join() === %q", names))
}

func TestMaintenanceIsOneRowBelowTheIncidentsInProgress(t *testing.T) {
	s := start(t)
	s.Trip("stripe", "10m")
	override, web := s.Stand(`"match":"db-*","state":"open","actor":"bob"`), &reporter{Service: s.Service, instance: "web"}
	for _, name := range []string{"db-1", "db-2", "db-3"} {
		declare(s.Service, name)
		web.send(name, `"refused":5`)
	}
	b := open(t, s.URL+"/#page=incidents")
	b.sees("[data-key=ongoing]", "3 breakers", "15 refused", "Forced open by bob")
	Do[protocol.Standing](s.Service, "DELETE", "/v1/overrides/"+override.ID, "")
	for _, name := range []string{"db-1", "db-2", "db-3"} {
		s.Change("PATCH", name+"/policy", `{"window":"1s"}`)
	}
	b.sees("[data-key=ended]", "3 breakers", "Ended")
	b.listsIncidents("stripe,3 breakers")
	b.click("[data-key=ended] li a")
	b.sees("[data-key=ended]", "db-1", "db-2", "db-3")
}
