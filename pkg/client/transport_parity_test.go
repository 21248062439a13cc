package client_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

// mirror answers with all that it received, in the manner that the path names.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	seen := fmt.Sprintln(r.Proto, r.Method, r.Host, r.RequestURI, r.Header, r.ContentLength, r.TransferEncoding, r.Close, string(body), err, r.Trailer)
	w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT")
	switch r.URL.Path {
	case "/303", "/307":
		http.Redirect(w, r, "/moved", map[string]int{"/303": 303, "/307": 307}[r.URL.Path])
	case "/204":
		w.WriteHeader(http.StatusNoContent)
	case "/503":
		http.Error(w, seen, http.StatusServiceUnavailable)
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		fmt.Fprint(zipped, seen)
		_ = zipped.Close()
	case "/trailer":
		w.Header().Set("Trailer", "Checksum")
		fmt.Fprint(w, seen)
		w.Header().Set("Checksum", "1234")
	case "/short":
		w.Header().Set("Content-Length", "100000")
		fmt.Fprint(w, seen)
	default:
		fmt.Fprint(w, seen)
	}
}

func requestsToCompare(t *testing.T, base string) map[string]*http.Request {
	path := filepath.Join(t.TempDir(), "upload")
	Must(t, os.WriteFile(path, []byte("from a file"), 0o600))
	file, err := os.Open(path)
	Must(t, err)
	stream := func() io.Reader { return iotest.HalfReader(strings.NewReader("streamed")) }
	build := func(method, path string, body io.Reader, change func(*http.Request)) *http.Request {
		r, err := http.NewRequestWithContext(t.Context(), method, base+path, body)
		Must(t, err)
		if r.Header.Set("Authorization", "Bearer token"); change != nil {
			change(r)
		}
		return r
	}
	gaveUp, giveUp := context.WithCancelCause(t.Context())
	giveUp(errors.New("the caller's own cause"))
	return map[string]*http.Request{
		"a path and query":         build("GET", "/a%2Fb//c?q=%20&q=+", nil, nil),
		"a DELETE":                 build("DELETE", "/", strings.NewReader("why"), nil),
		"a HEAD":                   build("HEAD", "/", nil, nil),
		"no content":               build("GET", "/204", nil, nil),
		"a failure":                build("GET", "/503", nil, nil),
		"a file":                   build("PUT", "/", file, nil),
		"a stream":                 build("POST", "/", stream(), nil),
		"a stream with a length":   build("POST", "/", stream(), func(r *http.Request) { r.ContentLength = 8 }),
		"a stream with a trailer":  build("POST", "/", stream(), func(r *http.Request) { r.Trailer = http.Header{"Checksum": {"1"}} }),
		"an empty stream":          build("GET", "/", iotest.HalfReader(strings.NewReader("")), nil),
		"100-continue":             build("POST", "/", stream(), func(r *http.Request) { r.Header.Set("Expect", "100-continue") }),
		"a Host and two values":    build("GET", "/", nil, func(r *http.Request) { r.Host, r.Header["X-Many"] = "other.example", []string{"a", "b"} }),
		"a redirect to a GET":      build("POST", "/303", strings.NewReader("form"), nil),
		"a redirect with its body": build("POST", "/307", strings.NewReader("form"), nil),
		"a redirect of a stream":   build("POST", "/307", stream(), nil),
		"a compressed reply":       build("GET", "/gzip", nil, nil),
		"a reply with a trailer":   build("GET", "/trailer", nil, nil),
		"a reply that breaks off":  build("GET", "/short", nil, nil),
		"a bad header":             build("GET", "/", nil, func(r *http.Request) { r.Header["Bad Name"] = []string{"x"} }),
		"a context that has ended": build("GET", "/", nil, nil).WithContext(gaveUp),
	}
}

// exchange says all that a caller gets of a request.
func exchange(hc *http.Client, request *http.Request) string {
	traced := false
	request = request.WithContext(httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{GetConn: func(string) { traced = true }}))
	r, err := hc.Do(request)
	if err != nil {
		return err.Error()
	}
	body, err := io.ReadAll(r.Body)
	if err != nil && r.ProtoMajor == 2 {
		err = io.ErrUnexpectedEOF // its text can hold the stream's number
	}
	return fmt.Sprintln(r.Proto, r.Status, r.Header, r.ContentLength, r.Uncompressed, r.TLS != nil, string(body), err, r.Trailer,
		r.Body.Close(), r.Request.URL, r.Request.Context().Err(), traced)
}

func startMirror(t *testing.T, protocol string) (base string, next *http.Transport) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(mirror))
	s.EnableHTTP2, s.Config.ErrorLog = protocol == "HTTP2", log.New(io.Discard, "", 0)
	t.Cleanup(s.Close)
	if protocol != "proxy" {
		s.StartTLS()
		return s.URL, s.Client().Transport.(*http.Transport)
	}
	s.Start()
	proxy, _ := url.Parse(s.URL)
	next = s.Client().Transport.(*http.Transport)
	next.Proxy = http.ProxyURL(proxy)
	return "http://" + FreeAddr(t), next
}

func TestATransportChangesNothingButAdmission(t *testing.T) {
	for _, protocol := range []string{"HTTP1", "HTTP2", "proxy"} {
		t.Run(protocol, func(t *testing.T) {
			base, next := startMirror(t, protocol)
			want := map[string]string{}
			for name, request := range requestsToCompare(t, base) {
				want[name] = exchange(&http.Client{Transport: next}, request)
			}
			if protocol == "HTTP2" { // on which net/http gives the cause only sometimes
				want["a context that has ended"] = fmt.Sprintf("Get %q: the caller's own cause", base+"/")
			}
			Contains(t, want["a stream with a trailer"], "POST", "Bearer token", "streamed", "Checksum:[1]")
			limits := client.WithPolicy(client.Policy{CallTimeout: time.Minute, MaxConcurrent: 1})
			for adapter, transport := range map[string]http.RoundTripper{
				"Transport":             client.Transport(clienttest.NewBreaker(t, "dep").Breaker, next),
				"Transport with limits": client.Transport(clienttest.NewBreaker(t, "dep", limits).Breaker, next),
				"HostTransport":         client.HostTransport(clienttest.NewClient(t).Client, next, client.WithBreakerOptions(limits)),
			} {
				for name, request := range requestsToCompare(t, base) {
					if got := exchange(&http.Client{Transport: transport}, request); got != want[name] {
						t.Errorf("%s through %s:\n got %s\nwant %s", name, adapter, got, want[name])
					}
				}
			}
		})
	}
}

// net/http needs no Close for such a reply, so callers leave it out.
func TestAReplyWithNoBodyEndsItsCallAtOnce(t *testing.T) {
	for _, protocol := range []string{"HTTP1", "HTTP2"} {
		base, next := startMirror(t, protocol)
		b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{MaxConcurrent: 1}))
		for _, name := range []string{"a HEAD", "no content"} {
			_, err := client.Transport(b.Breaker, next).RoundTrip(requestsToCompare(t, base)[name]) //nolint:bodyclose // that is the test
			Must(t, err)
		}
		Equal(t, "counts over "+protocol, tally(b), "2 ok, 0 failed, 0 ignored")
	}
}

func TestARequestWithNoURLGetsTheErrorOfNetHTTP(t *testing.T) {
	_, err := client.HostTransport(clienttest.NewClient(t).Client, nil).RoundTrip(&http.Request{}) //nolint:bodyclose // there is no response
	ErrorContains(t, err, "nil Request.URL")
}

func TestPriorityAndCostPassThroughATransport(t *testing.T) {
	base, next := startMirror(t, "HTTP1")
	b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{RateLimit: "10/h"}))
	hc := &http.Client{Transport: client.Transport(b.Breaker, next)}
	for _, step := range []struct {
		ctx  context.Context
		want string
	}{
		{client.ContextWithPriority(t.Context(), "urgent"), "write critical, normal or background"},
		{client.ContextWithCost(t.Context(), 10), "200 OK"},
		{t.Context(), "refused the call: rate_limit"},
	} {
		request, _ := http.NewRequestWithContext(step.ctx, "GET", base, nil)
		Contains(t, exchange(hc, request), step.want)
	}
}
