package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// filter replaces the filter's text, by way of its shortcut.
func (b tab) filter(text string) {
	b.t.Helper()
	b.script("document.activeElement.blur()")
	b.typeKeys("/")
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
	b.sees("#headline", "1 down: stripe:charge")
	b.sees("[data-key='stripe:charge']", "Open", "Losing calls for", "1 of 1 call failed", "Next probe in")
	b.sees("[data-key=mail]", "Forced open", "test", "stays so until released")
	Equal(t, "title", b.value("document.title"), "1 down: stripe:charge. 1 forced open: mail. · breakerd")

	b.click("#tabs [value=forced]")
	b.lists("mail")
	b.sees("#headline", "1 down: stripe:charge")
	b.click("#tabs [value='']")
	b.filter("AU")
	b.lists("auth")
	b.filter("str*")
	b.lists("stripe:charge")
	b.sees("#tabs", "All 1 Down 1", "Closed 0")
	b.filter("PE:C*g")
	b.sees("#tally", "1 breaker matching “PE:C*g”")
	b.filter("str*")
	b.press("?")
	b.sees("#rows", "No breaker matches")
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
	for _, name := range []string{"a", "b", "c"} {
		declare(s.Service, name)
		succeed(s.Service, name)
	}
	b := open(t, s.URL)
	b.lists("a", "b", "c")
	b.script(node("[data-key=c] a") + ".focus(); getSelection().selectAllChildren(" + node("[data-key=c] .calls span") + ".parentNode)")

	s.Trip("c", "50s")
	b.lists("c", "a", "b")
	Equal(t, "focus", b.value("document.activeElement.text"), "c")
	Contains(t, b.value("getSelection()"), "1 of 2 calls failed")

	// A selection inside text that changes.
	b.script("const text = " + node("[data-key=c] .next span") + ".firstChild; getSelection().setBaseAndExtent(text, 5, text, text.length)")
	before := b.value("getSelection()")
	b.await(fmt.Sprintf("String(getSelection()) !== %q", before))
	b.await(`/^probe in \d.*s\.$/.test(getSelection())`)
}

func TestAThousandBreakersOnAPhone(t *testing.T) {
	Costly(t)
	s, _ := startOnRedis(t)
	createHosts(s.Service, 1000)
	long := strings.Repeat("z", 200)
	s.Trip(long, "50s")

	b := newTab(t)
	b.do(chromedp.EmulateViewport(360, 740), chromedp.Navigate(s.URL))
	b.sees("li.row:first-child", long, "Open")
	b.sees("#tally", "The worst 100 of 1,001")
	b.sees("#standing", "namespace default")
	b.fitsItsWidth()
	b.click("#more")
	b.sees("#tally", "The worst 200 of 1,001")
	b.script("location.hash = 'rows=1000'")
	b.click("#more")
	b.isAt("host-0999")
	b.sees("#tally", "Rows 601 to 1,001 of 1,001")
	b.click("#earlier")
	b.isAt("host-0598")
	b.filter("0999")
	b.lists("host-0999")

	b.script("location.hash = 'breaker=" + long + "'")
	b.sees("#calls-chart canvas")
	b.fitsItsWidth()
}

func TestTheEmptyPageGivesALineThatFillsIt(t *testing.T) {
	Program(t, "curl")
	s := startWithTokens(t)
	b := open(t, s.URL)
	b.signIn(viewerToken)
	b.sees("#rows", "No breakers yet")
	b.script("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
	b.click("button.copy")
	b.await("window.copied")

	shell := Command(t, "sh", "-c", b.value("copied"))
	shell.Env = []string{"BREAKERD_TOKEN=" + operatorToken}
	Equal(t, "the exit code", shell.Start().Wait(), 0)
	b.lists("example")
}
