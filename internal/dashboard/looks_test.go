package dashboard_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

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
