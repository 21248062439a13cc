package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func (b tab) systemPrefers(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	Must(b.t, err)
}

func (b tab) hasTheme(scheme string) {
	b.t.Helper()
	b.await(fmt.Sprintf("getComputedStyle(document.documentElement).colorScheme === %q", scheme))
}

func TestThemeFollowsTheSystemUntilChosen(t *testing.T) {
	p := proxyTo(start(t))
	b := open(t, p.URL)
	b.hasTheme("light")
	b.systemPrefers("dark")
	b.hasTheme("dark")
	b.click("#theme")
	b.do(chromedp.Reload())
	b.hasTheme("light")

	// The choice holds before any module has run, so nothing flashes.
	b.systemPrefers("light")
	b.click("#theme")
	p.use(func(_ http.ResponseWriter, r *http.Request) bool { return r.URL.Path == "/assets/app.js" })
	b.do(chromedp.Reload())
	b.hasTheme("dark")
}

func TestLongWordsAndMarksFitThePage(t *testing.T) {
	s := start(t)
	long, reason := strings.Repeat("w", 200), strings.Repeat("é", 1000)
	declare(s.Service, "email", `"shadow":true`)
	s.Trip("email", "1ms")
	succeed(s.Service, long)
	b := open(t, s.URL+"/#breaker="+long)
	// The limit is the service's, in characters.
	b.click("[value=force-open]")
	b.script(fmt.Sprintf("%s.value = %q", node("[name=reason]"), reason))
	b.press("é\r")
	b.sees("#action-error", "1000")
	b.press(kb.Backspace + "\r")
	b.sees("#overview .state", "Forced open")

	for _, width := range []int64{1280, 360} {
		b.do(chromedp.EmulateViewport(width, 740))
		b.script("location.hash = 'breaker=" + long + "'")
		b.sees("#history", reason)
		b.fitsItsWidth()
		b.await(node("#overview") + ".offsetHeight < innerHeight")
		b.click("#back")
		b.sees("[data-key=email] .shadow", "Shadow")
		b.fitsItsWidth()
		b.await(node("#headline") + ".offsetHeight < innerHeight / 4 && " + node("li.row") + ".offsetHeight < innerHeight / 2")
		b.await(`((name) => [...document.querySelectorAll('[data-key=email] .marks > *')].map((mark) => mark.getBoundingClientRect())
			.every((mark) => mark.right <= name.left || mark.left >= name.right))(` + node("[data-key=email] a") + `.getBoundingClientRect())`)
	}
}
