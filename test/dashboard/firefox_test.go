package dashboard_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// firefox drives Firefox over Marionette, its WebDriver protocol, which needs no library: it is JSON over TCP.
type firefox struct {
	t       *testing.T
	conn    net.Conn
	replies *bufio.Reader
}

type fields map[string]any

func startFirefox(t *testing.T) firefox {
	t.Helper()
	program, profile, addr := Program(t, "firefox-esr", "firefox"), t.TempDir(), FreeAddr(t)
	// Without DNS it can reach only the addresses that the test gives it.
	Must(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(`user_pref("marionette.port", `+Port(addr)+`);
		user_pref("network.dns.disabled", true);
		user_pref("network.trr.mode", 5);
		user_pref("network.proxy.type", 0);
		user_pref("network.captive-portal-service.enabled", false);
		user_pref("network.connectivity-service.enabled", false);
		user_pref("app.update.disabledForTesting", true);
		user_pref("extensions.update.enabled", false);
		user_pref("datareporting.policy.dataSubmissionEnabled", false);
		user_pref("datareporting.healthreport.uploadEnabled", false);
		user_pref("toolkit.telemetry.enabled", false);
		user_pref("dom.ipc.processPrelaunch.enabled", false);`), 0o600))
	process := Command(t, program, "--headless", "--marionette", "--no-remote", "--profile", profile)
	process.Env = []string{"HOME=" + profile}
	process.Start()

	f := firefox{t: t}
	// Its first start is slow on a busy machine.
	for deadline := time.Now().Add(4 * WaitLimit); f.conn == nil; time.Sleep(50 * time.Millisecond) {
		var err error
		if f.conn, err = net.Dial("tcp", addr); err != nil && (process.Exited() || time.Now().After(deadline)) {
			t.Fatalf("Firefox is not listening: %v", err)
		}
	}
	t.Cleanup(func() { f.conn.Close() })
	f.replies = bufio.NewReader(f.conn)
	f.receive() // the greeting
	f.call("NewSession", fields{"timeouts": fields{"implicit": WaitLimit.Milliseconds()}}, nil)
	return f
}

func (f firefox) receive() []byte {
	f.t.Helper()
	Must(f.t, f.conn.SetDeadline(time.Now().Add(4*WaitLimit)))
	var length int
	_, err := fmt.Fscanf(f.replies, "%d:", &length)
	Must(f.t, err)
	message := make([]byte, length)
	_, err = io.ReadFull(f.replies, message)
	Must(f.t, err)
	return message
}

// call runs a command, and decodes its value into the pointer, if there is one.
func (f firefox) call(command string, parameters fields, value any) {
	f.t.Helper()
	message, err := json.Marshal([]any{0, 1, "WebDriver:" + command, parameters})
	Must(f.t, err)
	_, err = fmt.Fprintf(f.conn, "%d:%s", len(message), message)
	Must(f.t, err)
	var kind, id int
	var failure struct{ Error, Message string }
	Must(f.t, json.Unmarshal(f.receive(), &[]any{&kind, &id, &failure, &struct{ Value any }{value}}))
	if failure.Error != "" {
		f.t.Fatalf("%s %v: %+v", command, parameters, failure)
	}
}

func (f firefox) sees(selector, part string) {
	f.t.Helper()
	Eventually(f.t, selector+" says "+part, func() bool {
		var text string
		f.call("ExecuteScript", fields{"script": "const it = " + node(selector) + "; return it?.checkVisibility() ? it.innerText : ''"}, &text)
		return strings.Contains(strings.Join(strings.Fields(text), " "), part)
	})
}

func (f firefox) find(selector string) (id string) {
	f.t.Helper()
	var reference map[string]string
	f.call("FindElement", fields{"using": "css selector", "value": selector}, &reference)
	return reference["element-6066-11e4-a52e-4f735466cecf"] // the key that the WebDriver standard gives
}

func (f firefox) click(selector string) {
	f.t.Helper()
	f.call("ElementClick", fields{"id": f.find(selector)}, nil)
}

func (f firefox) enter(selector, text string) {
	f.t.Helper()
	const enterKey = "\uE007"
	f.call("ElementSendKeys", fields{"id": f.find(selector), "text": text + enterKey}, nil)
}

func TestTheMainPathInFirefox(t *testing.T) {
	Costly(t)
	s := startWithTokens(t)
	f := startFirefox(t)
	succeed(s.Service, "auth")
	s.Trip("stripe", "10m")
	f.call("Navigate", fields{"url": s.URL}, nil)
	f.sees("#sign-in", "Sign in")
	f.enter("[name=token]", operatorToken)
	f.sees("#headline", "1 down: stripe")
	f.enter("#search", "STR")
	f.sees("#tally", "1 breaker matching")

	f.click("li.row a")
	f.sees("#overview", "Next probe in")
	f.sees("#failures-chart", "50%")
	f.click("[value=force-closed]")
	f.enter("[name=reason]", markup)
	f.sees("#overview", "by oncall: "+markup)
	f.call("Back", fields{}, nil)
	f.sees("li.row a:focus", "stripe")

	f.click("#to-incidents")
	f.click("#incidents-page li.row a")
	f.sees("#incident pre", markup)
	s.Stop()
	f.sees("#banner", "Disconnected")
}
