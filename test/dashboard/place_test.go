package dashboard_test

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// isAt waits until a row has the focus and is in view.
func (b tab) isAt(name string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.activeElement.matches('li.row a') && document.activeElement.text === %q
		&& ((box) => box.top >= 0 && box.bottom <= innerHeight)(document.activeElement.getBoundingClientRect())`, name))
}

func TestBackReloadAndShareKeepThePlace(t *testing.T) {
	Costly(t)
	s, _ := startOnRedis(t)
	createHosts(s.Service, 153)
	b := open(t, s.URL)
	b.click("#more")
	b.isAt("host-0100")
	// Not the middle of the window, where a shared link puts the row.
	b.script(node("[data-key=host-0130]") + ".scrollIntoView(); scrollBy(0, -100)")
	scroll := b.value("scrollY")
	b.script(node("[data-key=host-0130] a") + ".click()")

	for _, comeBack := range []string{"history.back()", node("#back") + ".click()"} {
		b.sees("#overview h1", "host-0130")
		b.script(comeBack)
		b.isAt("host-0130")
		Equal(t, "the scroll after "+comeBack, b.value("scrollY"), scroll)
		b.press("\r")
	}
	b.sees("#overview h1", "host-0130")
	b.script("history.back()")
	b.isAt("host-0130")
	b.do(chromedp.Reload())
	b.isAt("host-0130")
	Equal(t, "the scroll after a reload", b.value("scrollY"), scroll)

	colleague := open(t, b.value("location.href"))
	colleague.isAt("host-0130")
	colleague.sees("#tally", "153 breakers")
}

func TestTheLastKnownListOutlastsAFault(t *testing.T) {
	s, redis := startOnRedis(t, "appendonly yes", "appendfsync always")
	s.Trip("stripe", "50s")
	succeed(s.Service, "auth")
	b := open(t, s.URL)
	b.lists("stripe", "auth")

	redis.Kill()
	b.sees("#banner", "Stale")
	b.click("[data-key=stripe] a")
	b.sees("#overview", "stripe", "Open")
	b.click("#back")
	b.isAt("stripe")
	b.filter("auth")
	b.sees("#filter-note", "last known rows")
	b.lists("stripe", "auth")

	redis.Start()
	b.lists("auth")
	b.lacks("#list-page", "last known rows")
}
