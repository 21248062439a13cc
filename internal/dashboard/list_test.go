package dashboard_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

func start(t *testing.T) *Replica {
	t.Helper()
	t.Parallel()
	replica := Start(t, server.Options{})
	replica.AwaitReady()
	return replica
}

func succeed(s Service, name string) {
	s.T.Helper()
	s.Change("POST", name+"/outcomes", `{"outcome":"success","duration_ms":40}`)
}

// filter replaces the filter's text, by way of its shortcut.
func (b tab) filter(text string) {
	b.t.Helper()
	b.script("document.activeElement.blur()")
	// press sends the character apart from its key, so a page could not hold it back.
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	Must(b.t, err)
	b.press(text)
}

func TestListIsLiveWorstFirstAndFilters(t *testing.T) {
	s := start(t)
	b := open(t, s.URL)
	b.sees("#rows", "No breakers yet")

	succeed(s.Service, "auth")
	s.Force("mail", "open", "forever")
	s.Trip("stripe:charge", "50s")
	b.lists("stripe:charge", "mail", "auth")
	b.sees("#headline", "stripe:charge is down")
	b.sees("li.open", "Open", "Down for", "1 of 1 call failed", "Next probe in")
	b.sees("li.forced", "Forced open", "test", "Stays until released")
	Equal(t, "title", b.value("document.title"), "stripe:charge is down · breakerd")

	b.click("#tabs [value=forced]")
	b.lists("mail")
	b.sees("#headline", "stripe:charge is down")
	b.click("#tabs [value='']")
	b.filter("AU")
	b.lists("auth")
	b.filter("str*")
	b.lists("stripe:charge")
	b.press("?")
	b.sees("#rows", "No breaker matches", "contains '?'")
	b.press(kb.Backspace)
	b.lists("stripe:charge")

	b.press("\t\r")
	b.sees("#overview h1", "stripe:charge")
	b.press("\t\r")
	b.sees("#rows", "1 breaker matching “str*”")
	Equal(t, "the filter on coming back", b.value(node("#search")+".value"), "str*")
}

func TestRefreshKeepsFocusAndSelection(t *testing.T) {
	s := start(t)
	succeed(s.Service, "a")
	succeed(s.Service, "b")
	succeed(s.Service, "c")
	b := open(t, s.URL)
	b.lists("a", "b", "c")
	b.script(node("[data-key=c] a") + ".focus(); getSelection().selectAllChildren(" + node("[data-key=c] .why span") + ".parentNode)")

	s.Trip("c", "50s")
	b.lists("c", "a", "b")
	Equal(t, "focus", b.value("document.activeElement.text"), "c")
	Contains(t, b.value("getSelection()"), "1 of 2 calls failed")

	// A selection inside text that changes.
	b.script("const text = " + node("[data-key=c] .next span") + ".firstChild; getSelection().setBaseAndExtent(text, 5, text, text.length)")
	before := b.value("getSelection()")
	b.await(fmt.Sprintf("String(getSelection()) !== %q", before))
	b.await(`/^probe in \d.*s$/.test(getSelection())`)
}

func TestFiveThousandBreakersOnAPhone(t *testing.T) {
	t.Parallel()
	s := OnRedis(t, StartRedis(t).URL())
	s.AwaitReady()
	for batch := range 20 {
		report := protocol.Report{Instance: "web", Client: "seeding-client", Sequence: int64(batch + 1)}
		for i := range 250 {
			report.Entries = append(report.Entries, protocol.Entry{Name: fmt.Sprintf("host-%04d", batch*250+i)})
		}
		Do[protocol.Receipt](s.Service, "POST", "/v1/reports", string(protocol.JSON(report)))
	}
	long := strings.Repeat("z", 200)
	s.Trip(long, "50s")

	b := newTab(t)
	b.do(chromedp.EmulateViewport(360, 740), chromedp.Navigate(s.URL))
	b.sees("li.row:first-child", long, "Open")
	b.sees(".tally", "The worst 100 of 5,001")
	b.fitsItsWidth()
	b.click("#more")
	b.sees(".tally", "The worst 200 of 5,001")
	b.filter("4999")
	b.lists("host-4999")

	b.script("location.hash = 'breaker=" + long + "'")
	b.sees("#calls-chart canvas")
	b.fitsItsWidth()
}

func TestWorksUnderAPathPrefix(t *testing.T) {
	s := start(t)
	s.Trip("stripe", "50s")
	target, err := url.Parse(s.URL)
	Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(t.Output(), "", 0)
	proxy := httptest.NewServer(http.StripPrefix("/ops/breakerd", forward))
	t.Cleanup(proxy.Close)

	b := open(t, proxy.URL+"/ops/breakerd/")
	b.click("li.open a")
	b.click("[value=reset]")
	b.press("fixed\r")
	b.sees("#overview .badge", "Closed")
	Equal(t, "requests outside the prefix", b.value(
		"performance.getEntriesByType('resource').map((r) => r.name).filter((url) => !url.startsWith(location.origin + '/ops/breakerd/'))"), "")

	s.Stop()
	b.sees("#banner", "Disconnected")
}
