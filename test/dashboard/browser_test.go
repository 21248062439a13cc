package dashboard_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// browser is one Chromium for all the tests, started by the first that needs it.
var browser struct {
	once sync.Once
	ctx  context.Context
	stop context.CancelFunc
	err  error
}

func TestMain(m *testing.M) {
	// These tests mostly wait for the page's next poll, so more can run at once than there are cores. A -parallel flag still wins.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
	if browser.stop != nil {
		browser.stop()
	}
}

func startBrowser(program string) {
	// No name resolves, so it can reach only the addresses that the tests give it.
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(program), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")}
	for name := range strings.FieldsSeq(`headless disable-gpu disable-quic no-first-run no-proxy-server disable-background-networking
		disable-breakpad disable-component-update disable-default-apps disable-extensions disable-sync metrics-recording-only`) {
		options = append(options, chromedp.Flag(name, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeBrowser := chromedp.NewContext(allocator)
	browser.ctx, browser.err = ctx, chromedp.Do(ctx)
	browser.stop = func() {
		closeBrowser()
		stop()
	}
}

// tab is a window of its own. An uncaught exception or a breach of the content security policy fails its test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	t.Helper()
	// The headless shell has no windows to draw, and takes half the CPU.
	program := Program(t, "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
	browser.once.Do(func() { startBrowser(program) })
	Must(t, browser.err)
	ctx, closeTab := chromedp.NewContext(browser.ctx, chromedp.WithNewWindow(true))
	b := tab{t, ctx}
	Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))

	messages := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the page reported: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			t.Logf("the page showed:\n%.3000s", text)
		}
		closeTab()
		reader.Wait()
	})
	return b
}

// beforeLoad runs a script at the start of every page that the tab loads.
func (b tab) beforeLoad(code string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: code})
	Must(b.t, err)
}

func open(t *testing.T, url string) tab {
	t.Helper()
	b := newTab(t)
	b.do(chromedp.Navigate(url))
	return b
}

// openWithPlots is open, and keeps the page's charts in the array "plots", since a canvas has no text to read.
func openWithPlots(t *testing.T, url string) tab {
	t.Helper()
	b := newTab(t)
	b.beforeLoad(`window.plots = []; Object.defineProperty(window, 'uPlot', {configurable: true, set(Real) {
		Object.defineProperty(window, 'uPlot', {value: function (...options) { plots.push(new Real(...options)); return plots.at(-1); }});
	}})`)
	b.do(chromedp.Navigate(url))
	return b
}

func run[T any](b tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, WaitLimit)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	Must(b.t, err)
	return result
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

func (b tab) script(code string) {
	b.t.Helper()
	run(b, chromedp.Evaluate[bool]("{"+code+"}; true"))
}

// value returns an expression's value as text.
func (b tab) value(expression string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b tab) await(condition string) {
	b.t.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool]("Boolean("+condition+")",
		chromedp.WithPollingInterval(100*time.Millisecond), chromedp.WithPollingTimeout(WaitLimit)))
	if err != nil {
		b.t.Fatalf("gave up waiting until %s: %v", condition, err)
	}
}

func node(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

// sees waits until an element is on show with all the given parts in its text.
func (b tab) sees(selector string, parts ...string) {
	b.t.Helper()
	condition := node(selector) + "?.checkVisibility()"
	for _, part := range parts {
		condition += fmt.Sprintf(` && %s.innerText.replace(/\s+/g, ' ').includes(%q)`, node(selector), part)
	}
	b.await(condition)
}

// lists waits until the list has just these rows, in this order.
func (b tab) lists(names ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll('li.row a')].map((a) => a.text).join(' ') === %q", strings.Join(names, " ")))
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.sees(selector)
	// A refresh can move the element between aiming and clicking. Such a click is swallowed, and made again.
	Eventually(b.t, "a click lands on "+selector, func() bool {
		b.script(fmt.Sprintf(`window.landed = false; addEventListener('click', (event) => {
			landed = Boolean(event.target.closest(%q));
			if (!landed) { event.preventDefault(); event.stopImmediatePropagation(); }
		}, {capture: true, once: true, signal: (window.aim?.abort(), window.aim = new AbortController()).signal})`, selector))
		b.do(chromedp.Click(chromedp.CSS(selector)))
		return b.value("landed") == "true"
	})
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// typeKeys types as a keyboard does. press sends each character apart from its key, so a page could not hold it back.
func (b tab) typeKeys(text string) {
	b.t.Helper()
	for key := range strings.SplitSeq(text, "") {
		_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key})
		Must(b.t, err)
	}
}

func (b tab) fitsItsWidth() {
	b.t.Helper()
	b.await("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
}

// lacks fails if an element's text holds any of the parts now.
func (b tab) lacks(selector string, parts ...string) {
	b.t.Helper()
	text := b.value(node(selector) + ".innerText")
	for _, part := range parts {
		if strings.Contains(text, part) {
			b.t.Fatalf("%s should not say %q", selector, part)
		}
	}
}
