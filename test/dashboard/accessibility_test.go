package dashboard_test

import (
	"os"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// axeSource reads axe-core, which is not part of the tree. Without it the test is skipped, or fails when CI=true.
func axeSource(t *testing.T) string {
	t.Helper()
	path := os.Getenv("TEST_AXE_JS")
	if path == "" && os.Getenv("CI") != "true" {
		t.Skip("skipped: TEST_AXE_JS does not name axe-core's axe.min.js")
	}
	source, err := os.ReadFile(path)
	Must(t, err)
	return string(source)
}

// isAccessible runs axe-core's rules on the page as it stands. Only the contrast differs in the dark theme.
func (b tab) isAccessible(page string) {
	b.t.Helper()
	for scheme, options := range map[string]string{"light": "{}", "dark": "{runOnly: ['color-contrast']}"} {
		b.systemPrefers(scheme)
		b.hasTheme(scheme)
		b.script(`window.faults = null; axe.run({...` + options + `, preload: false, resultTypes: ['violations']}).then(
			({violations}) => violations.flatMap(({id, nodes}) => nodes.map((it) => [id, it.target, it.failureSummary].join(' '))), (error) => [error],
		).then((found) => { window.faults = found; })`)
		b.await("faults")
		if faults := b.value(`faults.join('\n')`); faults != "" {
			b.t.Errorf("%s, %s:\n%s", page, scheme, faults)
		}
	}
}

func TestEveryPageIsAccessible(t *testing.T) {
	Costly(t)
	axe := axeSource(t)
	s := startWithTokens(t)
	succeed(s.Service, "auth")
	s.Force("mail", "open", "1h")
	declare(s.Service, "search", `"shadow":true`, `"rate_limit":"20/s"`)
	(&reporter{Service: s.Service, instance: "web"}).send("search", `"started":5,"failures":5,"kinds":{"timeout":5},"refused":2,"refusals":{"rate_limit":2}`)
	s.Trip("stripe", "10m")
	s.Stand(`"match":"s*","state":"open","starts_at":"in 1h"`)

	b := newTab(t)
	b.beforeLoad(axe)
	b.do(chromedp.Navigate(s.URL))
	b.sees("#sign-in")
	b.isAccessible("signing in")
	b.signIn(operatorToken)
	b.sees("li.degraded")
	b.isAccessible("the list")
	b.click("#add-standing")
	b.isAccessible("the dialog for a standing override")
	b.press(kb.Escape)
	b.click("[data-key=search] a")
	b.sees("#recent-incidents")
	b.isAccessible("a breaker")
	b.click("[value=force-open]")
	b.isAccessible("the dialog")
	b.press(kb.Escape)
	b.click("#to-incidents")
	b.sees("#incidents-page li.row")
	b.isAccessible("the incidents")
	b.click("#incidents-page li.row a")
	b.sees("#incident pre")
	b.isAccessible("an incident")
}
