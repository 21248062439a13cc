package dashboard_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func (b tab) signIn(token string) {
	b.t.Helper()
	b.await(node("#sign-in input:focus"))
	b.press(token + "\r")
}

func TestTokens(t *testing.T) {
	s := startWithTokens(t)
	s.Trip("stripe", "50s")

	b := open(t, s.URL+"/#breaker=stripe")
	b.signIn("wrong")
	b.sees("#sign-in-error", "not one that this server knows")
	b.signIn(viewerToken)
	b.sees("#obstacle", "“wall” has the viewer role", "operator")
	b.click("[value=force-open]")
	Equal(t, "a viewer's dialog is open", b.value(node("dialog")+".open"), "false")

	b.click("#sign-out")
	b.signIn(operatorToken)
	b.sees("#standing", "oncall (operator)")
	b.do(chromedp.Reload())
	b.click("[value=force-closed]")
	b.press("false alarm\r")
	b.sees("#overview", "Forced closed", "by oncall: false alarm")
}

func TestSigningOutLeavesNothingBehind(t *testing.T) {
	s := startWithTokens(t)
	succeed(s.Service, "stripe")
	p := proxyTo(s)
	b := open(t, p.URL+"/#breaker=stripe")
	b.signIn(operatorToken)
	b.click("[value=force-open]")
	b.press("deploy\t\tBob\r")
	b.sees("#overview", "by Bob (token oncall): deploy")

	p.answer(http.StatusBadGateway)
	b.sees("#banner", "Disconnected")
	b.click("#sign-out")
	b.sees("#sign-in")
	b.lacks("body", "oncall", "stripe")
	// Whoever signs in next is not shown what Bob's token read.
	b.signIn(carolsToken)
	b.sees("#overview", "Nothing to show")

	p.pass()
	b.click("[value=force-closed]")
	b.press("all clear\r")
	b.sees("#overview", "by carol: all clear")

	// The token is withdrawn while a dialog is open.
	b.click("[value=release]")
	p.use(func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Del("Authorization")
		return false
	})
	b.await(node("#sign-in input:focus") + " && !" + node("dialog") + ".open")
}

func TestClosingTheDialogDoesNotCancelWhatWasSent(t *testing.T) {
	s := start(t)
	succeed(s.Service, "stripe")
	p := proxyTo(s)
	isWrite := func(r *http.Request) bool { return r.Method != "GET" }
	b := open(t, p.URL+"/#breaker=stripe")

	release := p.hold(isWrite)
	b.click("[value=reset]")
	b.press("fixed\r")
	b.sees("dialog", "Sent.", "Close")
	b.press(kb.Escape)
	b.sees("#toast", "“Reset: stripe” was sent, and cannot be cancelled")
	release()
	b.sees("#toast", "“Reset: stripe” is done")

	// A failure is told wherever the reader has gone, and opens no dialog there.
	release = p.hold(isWrite)
	b.click("[value=reset]")
	b.press("again\r")
	b.click("#action-cancel")
	b.click("#back")
	s.Force("stripe", "open", "1h")
	release()
	b.sees("#toast", "“Reset: stripe”", "Nothing was changed", "forced open for 1h")
	Equal(t, "a dialog is open", b.value(node("dialog")+".open"), "false")
	b.click("#toast button")
	b.lacks("body", "Nothing was changed")
}

func TestATabThatWakesDoesNotPassForLive(t *testing.T) {
	s := start(t)
	succeed(s.Service, "stripe")
	p := proxyTo(s)
	b := newTab(t)
	// The held poll must not time out, however slow the machine.
	b.beforeLoad("AbortSignal.timeout = () => undefined")
	b.do(chromedp.Navigate(p.URL + "/#breaker=stripe"))
	b.sees("#overview .state", "Closed")

	// In a sleep the wall clock runs on, and the monotonic one does not.
	release := p.hold(func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/v1/") })
	b.script("const real = Date.now; Date.now = () => real() + 2 * 3600e3")
	b.sees(".connection", "Catching up", "2h 0m old")
	b.sees("#banner", "asleep", "last known state")
	b.sees("#obstacle", "caught up")
	s.Trip("stripe", "50s")
	release()
	b.sees("#overview .state", "Open")
	b.sees(".connection", "Live")
}
