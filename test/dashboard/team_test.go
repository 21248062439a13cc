package dashboard_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/server"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

func TestADialogDoesNotUndoWhatSomebodyElseDidMeanwhile(t *testing.T) {
	s := start(t)
	succeed(s.Service, "stripe")
	b := open(t, s.URL+"/#breaker=stripe")
	for _, action := range []string{"reset", "release", "force-closed"} {
		if action != "reset" {
			s.Force("stripe", "closed", "1h")
			b.sees("#overview .state", "Forced closed")
		}
		b.click("[value=" + action + "]")
		s.Change("PUT", "stripe/override", `{"state":"open","actor":"bob","reason":"emergency"}`)
		b.sees("#overview .state", "Forced open")
		b.press("mine\r")
		b.sees("#action-error", "Nothing was changed", "forced open for 1h by bob: emergency")
		b.sees("#action-confirm[aria-disabled=true]")
		b.press(kb.Escape)
		Equal(t, "whose override it is after "+action, s.Peek("stripe").Override.Actor, "bob")
	}

	b.click("[value=release]")
	s.Change("DELETE", "stripe/override", `{"actor":"bob"}`)
	b.press("mine\r")
	b.sees("#action-error", "released by bob")
}

func TestStandingOverridesAreSetShownAndEnded(t *testing.T) {
	s := start(t)
	succeed(s.Service, "webhooks:a")
	b := open(t, s.URL)
	b.click("#add-standing")
	b.press("webhooks:*")
	b.script(node("[name=reason]") + ".value = '" + markup + "';" + node("[name=starts_at]") + ".value = '2020-01-01T02:00'")
	b.click("#action-confirm")
	b.sees("#action-error", "The start, Jan 1, 2020", "has passed")
	b.script(node("[name=starts_at]") + ".value = '" + time.Now().AddDate(0, 0, 3).Format("2006-01-02") + "T12:00'")
	b.click("#action-confirm")
	b.sees("#toast", "webhooks:* will be forced open from", "13:00:00")
	b.click("#toast button")
	b.sees("#standing-overrides", "webhooks:* will be forced open in", "12:00:00", markup)
	b.sees("li.row", "Will be forced open in")
	Equal(t, "injected element", b.value(node("#injected")), "null")

	active := s.Stand(`"match":"web*","state":"open","actor":"bob"`)
	b.sees("li.row", "Forced open", "standing, on web*")
	loser := s.Stand(`"match":"w*","state":"closed"`)
	b.sees("#standing-overrides", "It yields to forced open on web*.")
	Do[protocol.Standing](s.Service, "DELETE", "/v1/overrides/"+loser.ID, "")
	b.click("li.row a")
	b.sees("#overview", "Forced open", "Will be forced open in", "standing override on webhooks:*")
	Equal(t, "a Release button", b.value(node("[value=release]")), "null")
	b.click("#back")
	b.click("[value='" + active.ID + "']")
	b.sees("#action-effect", "bob set it", "go half-open")
	b.press("over\r")
	b.sees("li.row", "Half-open")
	b.click("#past-overrides summary")
	b.sees("#past-overrides", "web*", "by anonymous: over")
	Equal(t, "overrides left", len(Do[protocol.Standings](s.Service, "GET", "/v1/overrides", "").Overrides), 1)
}

func TestADialogKeepsEveryKeyThatIsTyped(t *testing.T) {
	const pattern, reason, actor = "http:host/v1/*", "3/3 nodes, see https://status.example/1", "ops/alice"
	s := start(t)
	succeed(s.Service, "stripe")
	b := open(t, s.URL)
	b.click("#add-standing")
	for field, text := range map[string]string{"match": pattern, "reason": reason, "actor": actor} {
		b.script(node("[name="+field+"]") + ".select();" + node("[name="+field+"]") + ".focus()")
		b.typeKeys(text)
		Equal(t, field, b.value(node("[name="+field+"]")+".value"), text)
	}
	b.script(node("[name=match]") + ".value = 'http:*'")
	b.click("#action-confirm")
	b.sees("#action-preview", "No breaker fits it now")
	b.confirmAgain("Set it for names to come")
	b.sees("#standing-overrides", reason, actor)
}

// confirmAgain answers the dialog's question. A press that comes as soon as a double click does is no answer.
func (b tab) confirmAgain(question string) {
	b.t.Helper()
	b.sees("#action-confirm", question)
	b.await("!" + node("dialog") + ".open || !" + node("#action-confirm") + ".click() && false")
}

func TestTheFormShowsWhatAnOverrideCoversBeforeItIsSet(t *testing.T) {
	s := start(t)
	createHosts(s.Service, 12)
	p := proxyTo(s)
	b := newTab(t)
	b.do(chromedp.EmulateViewport(360, 740), chromedp.Navigate(p.URL))
	b.seesAtOnce("#add-standing")
	b.click("#add-standing")
	b.typeKeys("host-001*")
	b.sees("#action-preview", "It covers 2 breakers now: host-0010, host-0011", "from now until")
	b.typeKeys("/")
	b.sees("#action-error", "A pattern has only letters")
	b.script(node("[name=match]") + ".select();" + node("[name=reason]") + ".value = 'drill'")
	b.typeKeys("*")
	b.sees("#action-preview", "every breaker, 12 breakers now", "and 9 more")
	b.press("\r")
	b.sees("#action-error", "Nothing is set yet")
	b.await(node("dialog") + ".scrollWidth <= " + node("dialog") + ".clientWidth")
	Equal(t, "overrides after one press", len(Do[protocol.Standings](s.Service, "GET", "/v1/overrides", "").Overrides), 0)
	b.confirmAgain("Yes, force 12 breakers open")
	b.sees("#toast", "* is forced open from", "until")
	b.click("#toast button")
	b.sees("#standing-overrides", "overrides: 1")

	// The dialog keeps up with its override.
	b.click("#standing-overrides button")
	b.sees("#action-effect", "It is forced open from", "go half-open")
	Do[protocol.Standing](s.Service, "DELETE", "/v1/overrides/"+Do[protocol.Standings](s.Service, "GET", "/v1/overrides", "").Overrides[0].ID, "")
	b.sees("#action-effect", "It is already over")
	b.press(kb.Escape)

	p.refuse("POST /v1/overrides", http.StatusServiceUnavailable, "the store is unavailable: read tcp: i/o timeout")
	b.click("#add-standing")
	b.press("host-0001")
	b.script(node("[name=reason]") + ".value = 'drill'")
	b.click("#action-confirm")
	b.sees("#action-error", "store did not answer", "safe to repeat")
	b.press(kb.Escape)
	p.refuse("GET /v1/breakers", http.StatusTooManyRequests, "too many lists")
	b.sees("#banner", "Busy", "last known state")
	b.sees("li.row", "host-0000")
}

func TestAScopedTokenSeesOnlyItsOwnBreakers(t *testing.T) {
	t.Parallel()
	s := Start(t, server.Options{ConfigFile: configFile(t, `tokens: [{name: all, role: operator, token: `+operatorToken+`},
  {name: search, role: operator, token: `+carolsToken+`, match: "search:*"}]`)})
	s.Token = operatorToken
	s.Trip("payments", "1h")
	s.Stand(`"match":"s*","state":"closed"`)
	b := open(t, s.URL)
	b.signIn(carolsToken)
	b.sees("#rows", "/v1/breakers/search:example/outcomes")
	b.sees("#standing-overrides", "s*")
	b.lacks("#standing-overrides", "End")
	succeed(s.Service, "search:web")
	b.lists("search:web")
	b.sees("#standing", "only search:*")
	b.lacks("body", "payments")
}
