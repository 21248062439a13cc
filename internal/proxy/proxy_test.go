package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

// rig is a proxy with no service, whose upstreams are east and then west.
type rig struct {
	*clienttest.Client
	t     *testing.T
	front *httptest.Server
}

func newRig(t *testing.T, east, west string, settings ...string) rig {
	upstreams, err := ParseUpstreams([]string{"east=" + east, "west=" + west}, settings)
	Must(t, err)
	c := clienttest.NewClient(t)
	p, err := New(c.Client, upstreams)
	Must(t, err)
	front := httptest.NewServer(p)
	t.Cleanup(front.Close)
	front.Client().Timeout = WaitLimit
	return rig{c, t, front}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func dead(t *testing.T) string { return "http://" + FreeAddr(t) }

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(code)
		fmt.Fprint(w, "status ", code)
	}
}

func hangUp(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

type reply struct {
	// summary is the status and the upstream that it came from.
	summary, body string
	header        http.Header
}

func readReply(t *testing.T, response *http.Response, err error) reply {
	t.Helper()
	Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Must(t, err)
	return reply{strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get(upstreamHeader))), string(body), response.Header}
}

func (r rig) send(method string, body io.Reader, headers ...string) reply {
	r.t.Helper()
	request, err := http.NewRequest(method, r.front.URL, body)
	Must(r.t, err)
	for _, header := range headers {
		if name, value, given := strings.Cut(header, ": "); given {
			request.Header.Set(name, value)
		}
	}
	response, err := r.front.Client().Do(request)
	return readReply(r.t, response, err)
}

// dial writes text that Go's client would not.
func (r rig) dial(text string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", r.front.Listener.Addr().String())
	Must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	Must(r.t, conn.SetDeadline(time.Now().Add(WaitLimit)))
	fmt.Fprint(conn, text)
	return conn, bufio.NewReader(conn)
}

func (r rig) sendRaw(text string) reply {
	r.t.Helper()
	_, in := r.dial(text)
	response, err := http.ReadResponse(in, nil)
	return readReply(r.t, response, err)
}

// awaitEast waits for east's first outcome, and returns its counts.
func (r rig) awaitEast() (counts string) {
	Eventually(r.t, "east has an outcome", func() bool {
		s := r.Stats()[0]
		counts = fmt.Sprintf("%d succeeded, %d ignored, failed: %v", s.Successes, s.Ignored, s.FailureKinds)
		return s.Successes+s.Ignored+s.Failures > 0
	})
	return counts
}

func TestARequestGoesOnOnlyWhenThatIsSafe(t *testing.T) {
	west, unavailable, hangsUp := serve(t, echo), serve(t, status(503)), serve(t, hangUp)
	breaksOff := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Length", "10")
		fmt.Fprint(w, "half")
	})
	untrusted := httptest.NewUnstartedServer(http.HandlerFunc(echo))
	untrusted.Config.ErrorLog = quiet
	untrusted.StartTLS()
	defer untrusted.Close()
	const key = "Idempotency-Key: 7"
	for _, c := range []struct {
		name, east, method, header string
		size                       int
		want                       string
	}{
		{"healthy", west, "POST", "", 5, "200 east"},
		{"an answer that is no failure", serve(t, status(404)), "GET", "", 0, "404 east"},
		{"503", unavailable, "GET", "", 0, "200 west"},
		{"429", serve(t, status(429)), "DELETE", "", 0, "200 west"},
		{"503 to a POST", unavailable, "POST", "", 5, "503 east"},
		{"503 to a POST with a key", unavailable, "POST", key, 5, "200 west"},
		{"a lost connection", hangsUp, "PUT", "", 5, "200 west"},
		{"a lost connection under a POST", hangsUp, "POST", "", 5, "502"},
		{"a lost connection under an empty PATCH", hangsUp, "PATCH", "", 0, "502"},
		{"a short reply that breaks off", breaksOff, "GET", "", 0, "200 west"},
		{"the longest body that is kept", unavailable, "PUT", "", maxRepeatedBody, "200 west"},
		{"a longer body", unavailable, "PUT", "", maxRepeatedBody + 100_000, "503 east"},
		{"a long POST that never left", dead(t), "POST", "", 2 * maxRepeatedBody, "200 west"},
		{"a POST stopped by a bad certificate", untrusted.URL, "POST", "", 5, "200 west"},
	} {
		text := strings.Repeat("0123456", c.size/7+1)[:c.size]
		for framing, body := range map[string]io.Reader{"with a length": strings.NewReader(text), "in chunks": io.MultiReader(strings.NewReader(text))} {
			t.Run(c.name+" "+framing, func(t *testing.T) {
				got := newRig(t, c.east, west).send(c.method, body, c.header)
				Equal(t, "the reply", got.summary, c.want)
				if strings.HasPrefix(c.want, "200") && got.body != text {
					t.Errorf("the upstream got %d bytes that differ from the %d sent", len(got.body), len(text))
				}
			})
		}
	}
}

func TestABodyStillArrivingGoesWholeToTheNextUpstream(t *testing.T) {
	east := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadFull(r.Body, make([]byte, 5))
		w.Header().Set("Connection", "close")
		w.WriteHeader(503)
	})
	var reachedWest atomic.Bool
	r := newRig(t, east, serve(t, func(w http.ResponseWriter, r *http.Request) {
		reachedWest.Store(true)
		echo(w, r)
	}))
	conn, in := r.dial("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
	Eventually(t, "west has the request", reachedWest.Load)
	fmt.Fprint(conn, "5\r\n last\r\n0\r\n\r\n")
	response, err := http.ReadResponse(in, nil)
	Equal(t, "what west got", readReply(t, response, err).body, "first last")
}

func TestWhatTheCallerIsToldWhenNobodyServesIt(t *testing.T) {
	r := newRig(t, serve(t, status(500)), dead(t))
	got := r.send("GET", nil)
	Equal(t, "both failed", got.summary, "502")
	Contains(t, got.body, "west failed: dial tcp", "connection refused")

	r.ForceOpen("west")
	got = r.send("GET", nil)
	Equal(t, "a failure and then a refusal", got.summary+": "+got.body, "500 east: status 500")

	r.ForceOpen("east")
	got = r.send("POST", strings.NewReader("order"))
	Equal(t, "both refused", got.summary, "503")
	Equal(t, "its type", got.header.Get("Content-Type"), "application/problem+json")
	Equal(t, "Retry-After", got.header.Get("Retry-After"), "30")
	Contains(t, got.body, `"status":503`, `"reason":"forced_open"`, "east refused the call: forced_open; west refused")

	got = newRig(t, serve(t, Hang), dead(t), "east:call_timeout=20ms").send("POST", nil)
	Equal(t, "past call_timeout", got.summary, "504")
}

func TestAQuotaSpillsOverAndThenAnswers429(t *testing.T) {
	upstream := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get(costHeader), r.Header.Get(priorityHeader))
	})
	r := newRig(t, upstream, upstream, "rate_limit=20/h", "east:rate_limit=10/h")
	for _, step := range [][3]string{
		{"21", "400", "rate_limit allows only 20"}, {"lots", "400", "write a whole number"}, {"0", "400", "cost is 0"},
		{"11", "200 west", ""}, {"9", "200 east", ""}, {"9", "200 west", ""}, {"9", "429", `"reason":"rate_limit"`},
	} {
		got := r.send("POST", nil, costHeader+": "+step[0], priorityHeader+": Critical")
		Equal(t, "the reply to a cost of "+step[0], got.summary, step[1])
		if Contains(t, got.body, step[2]); step[2] == "" {
			Equal(t, "the headers that the upstream saw", got.body, "")
		}
	}
	Contains(t, r.send("GET", nil, priorityHeader+": urgent").body, `"status":400`, "write critical, normal or background")
}

func TestRequestsAndRepliesPassUnchanged(t *testing.T) {
	elsewhere := NewInbox(t)
	east := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header().Set("Location", elsewhere.URL)
		w.WriteHeader(http.StatusFound)
		fmt.Fprintf(w, "http://%s%s %v", r.Host, r.RequestURI, r.Header)
	})
	r, other := newRig(t, east, dead(t)), strings.TrimPrefix(elsewhere.URL, "http://")
	for _, target := range []string{"/", "/a%2Fb/../c|{d}?x=1;y=%zz&x=2", "//" + other + "/a%2Fb", "/metrics?", elsewhere.URL + "/a?b"} {
		got := r.sendRaw("GET " + target + " HTTP/1.1\r\nHost: " + other + "\r\nX-Forwarded-For: client\r\n" +
			"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n")
		Equal(t, "the request", got.body, east+strings.TrimPrefix(target, elsewhere.URL)+" map[X-Forwarded-For:[client]]")
		Equal(t, "the reply", got.summary+" "+got.header.Get("Location")+got.header.Get("Content-Type"), "302 east "+elsewhere.URL)
	}
	Equal(t, "CONNECT", r.sendRaw("CONNECT "+other+" HTTP/1.1\r\nHost: "+other+"\r\n\r\n").summary, "405")
	Equal(t, "requests that went elsewhere", len(elsewhere.Letters()), 0)
}

func TestAnUpstreamsSecretsGoOnlyToIt(t *testing.T) {
	show := func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, "%s %s:%s", r.RequestURI, user, password)
	}
	withSecrets := func(url string) string { return strings.Replace(url, "//", "//me:secret@", 1) + "/secret/?key=secret" }
	const request = "GET /a?b=c HTTP/1.1\r\nHost: a\r\n\r\n"
	Equal(t, "what east got", newRig(t, withSecrets(serve(t, show)), dead(t)).sendRaw(request).body, "/secret/a?key=secret&b=c me:secret")

	parrot := withSecrets(serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, r.RequestURI, "\r\n\r\n")
		_ = conn.Close()
	}))
	r := newRig(t, parrot, serve(t, show))
	Equal(t, "what west got", r.sendRaw(request).body, "/a?b=c :")
	Contains(t, r.send("POST", nil).body, `"detail":"east failed: it gave no valid HTTP reply"`)
}

func TestBothDirectionsStreamAtOnce(t *testing.T) {
	r := newRig(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
			fmt.Fprintln(w, "got", lines.Text())
		}
	}), dead(t))
	conn, in := r.dial("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n")
	response, err := http.ReadResponse(in, nil)
	Must(t, err)
	defer response.Body.Close()
	defer conn.Close()
	lines := bufio.NewReader(response.Body)
	for i := range 3 {
		fmt.Fprintf(conn, "2\r\n%d\n\r\n", i)
		line, err := lines.ReadString('\n')
		Must(t, err)
		Equal(t, "the answer", line, fmt.Sprintln("got", i))
	}
}

func TestWhoIsBlamedWhenTheCallerHangsUp(t *testing.T) {
	const get, timedOut, ignored = "GET / HTTP/1.1\r\nHost: a\r\n\r\n", "0 succeeded, 0 ignored, failed: map[timeout:1]", "0 succeeded, 1 ignored, failed: map[]"
	for _, c := range []struct{ name, request, setting, want string }{
		{"while it waits for a reply", get, "call_timeout=off", timedOut},
		{"the same under call_timeout", get, "call_timeout=1h", timedOut},
		{"sooner than is fair", get, "hang_after=1h", ignored},
		{"during its upload", "PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "call_timeout=off", ignored},
	} {
		t.Run(c.name, func(t *testing.T) {
			arrived, arrive := context.WithCancel(t.Context())
			west := NewInbox(t)
			r := newRig(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
				arrive()
				_, _ = io.Copy(io.Discard, r.Body)
				<-r.Context().Done()
			}), west.URL, c.setting)
			conn, _ := r.dial(c.request)
			<-arrived.Done()
			Must(t, conn.Close())
			Equal(t, "east's calls", r.awaitEast(), c.want)
			r.front.Close()
			Equal(t, "requests to west", len(west.Letters()), 0)
		})
	}
}

func TestACallerThatLeavesADownloadIsNoFailure(t *testing.T) {
	r := newRig(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "1000000")
		_, _ = w.Write(make([]byte, 2*maxReadAhead))
		<-r.Context().Done()
	}), dead(t))
	conn, in := r.dial("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	_, err := io.ReadFull(in, make([]byte, maxReadAhead*3/2))
	Must(t, err)
	Must(t, conn.Close())
	Contains(t, r.awaitEast(), "failed: map[]")
}

func TestAMalformedBodyIsTheCallersFault(t *testing.T) {
	r := newRig(t, serve(t, echo), dead(t))
	got := r.sendRaw("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n")
	Contains(t, got.body, `"status":400`, "malformed")
	Equal(t, "east's calls", r.awaitEast(), "0 succeeded, 1 ignored, failed: map[]")
}

func TestAFailingUpstreamIsLeftAlone(t *testing.T) {
	east := NewInbox(t)
	east.Answer(status(503))
	r := newRig(t, east.URL, serve(t, echo), "consecutive_failures=3", "cooldown=1h")
	for range 10 {
		Equal(t, "the reply", r.send("GET", nil).summary, "200 west")
	}
	Equal(t, "requests to east", len(east.Letters()), 3)
	Equal(t, "its refusals", r.Stats()[0].Refusals[client.ReasonLocalOpen], 7)
}
