package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

func kinds(b *clienttest.Breaker) string { return fmt.Sprint(b.Stats().FailureKinds) }

func TestABodyThatBreaksOffIsAFailure(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}))
		s.EnableHTTP2 = http2
		s.StartTLS()
		defer s.Close()
		b := clienttest.NewBreaker(t, "dep")
		hc := &http.Client{Transport: client.Transport(b.Breaker, s.Client().Transport)}
		for range 10 {
			_, err := get(hc, s.URL)
			ErrorContains(t, err)
		}
		Equal(t, "counts", tally(b), "0 ok, 10 failed, 0 ignored")
		Equal(t, "kinds", kinds(b), "map[connection_lost:10]")
	}
}

func TestARequestThatCannotBeSentIsIgnored(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer s.Close()
	directory, err := os.Open(t.TempDir())
	Must(t, err)
	for name, spoil := range map[string]func(*http.Request){
		"header":         func(r *http.Request) { r.Header.Set("X", "a\nb") },
		"scheme":         func(r *http.Request) { r.URL.Scheme = "htp" },
		"method":         func(r *http.Request) { r.Method = "A B" },
		"no host":        func(r *http.Request) { r.URL.Host = "" },
		"port":           func(r *http.Request) { r.URL.Host = "127.0.0.1:99999" },
		"body":           func(r *http.Request) { r.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF)) },
		"file":           func(r *http.Request) { r.Body = directory },
		"content length": func(r *http.Request) { r.Body, r.ContentLength = io.NopCloser(strings.NewReader("x")), 5 },
	} {
		b := clienttest.NewBreaker(t, "dep")
		request, _ := http.NewRequest("POST", s.URL, nil)
		spoil(request)
		_, err := client.Transport(b.Breaker, s.Client().Transport).RoundTrip(request) //nolint:bodyclose // there is no response
		ErrorContains(t, err)
		Equal(t, name, tally(b), "0 ok, 0 failed, 1 ignored")
	}
}

// trickle answers 200, and then sends a byte at each interval. After its parts it fails with end, or stalls if that is nil.
type trickle struct {
	length, parts int64
	every         time.Duration
	end           error
	ctx           context.Context
}

func (s trickle) RoundTrip(r *http.Request) (*http.Response, error) {
	s.ctx = r.Context()
	return &http.Response{StatusCode: 200, ContentLength: s.length, Body: io.NopCloser(&s)}, nil
}

func (s *trickle) Read([]byte) (int, error) {
	next := time.After(s.every)
	if s.parts--; s.parts < 0 && s.end != nil {
		return 0, s.end
	} else if s.parts < 0 {
		next = nil
	}
	select {
	case <-next:
		return 1, nil
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
}

func download(ctx context.Context, b *clienttest.Breaker, from trickle) error {
	request, _ := http.NewRequestWithContext(ctx, "GET", "http://api.example", nil)
	response, err := client.Transport(b.Breaker, from).RoundTrip(request)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close())
}

func TestHostTransportJudgesTheWholeExchangeToo(t *testing.T) {
	c := clienttest.NewClient(t)
	cut := &http.Client{Transport: client.HostTransport(c.Client, trickle{length: 9, parts: 1, end: io.ErrUnexpectedEOF})}
	_, err := get(cut, "http://api.example")
	ErrorContains(t, err, "EOF")
	_, err = get(&http.Client{Transport: client.HostTransport(c.Client, &http.Transport{})}, "htp://api.example")
	ErrorContains(t, err, "scheme")
	s := c.Stats()[0]
	Equal(t, "successes", s.Successes, 0)
	Equal(t, "kinds", fmt.Sprint(s.FailureKinds), "map[connection_lost:1]")
	Equal(t, "ignored", s.Ignored, 1)
}

func TestTheVerdictOnALongBody(t *testing.T) {
	const unknown, second = -1, time.Second
	type policy = client.Policy
	for name, c := range map[string]struct {
		policy      policy
		body        trickle
		tally, kind string
	}{
		"a silent stream":       {policy{HangAfter: 10 * second}, trickle{length: unknown}, "1 ok, 0 failed", ""},
		"a long download":       {policy{HangAfter: second}, trickle{length: 900, parts: 900, every: second / 10, end: io.EOF}, "1 ok, 0 failed", ""},
		"a stalled download":    {policy{HangAfter: 10 * second}, trickle{length: 9}, "0 ok, 1 failed", "hang:1"},
		"stalled after a byte":  {policy{HangAfter: 10 * second}, trickle{length: 9, parts: 1}, "0 ok, 1 failed", "hang:1"},
		"stalled to a deadline": {policy{CallTimeout: 20 * second}, trickle{length: unknown, parts: 1}, "0 ok, 1 failed", "timeout:1"},
		"dripping past it":      {policy{CallTimeout: 20 * second}, trickle{length: 99, parts: 99, every: second}, "0 ok, 1 failed", "timeout:1"},
		"cut after 3s":          {policy{}, trickle{length: unknown, parts: 3, every: second, end: io.ErrUnexpectedEOF}, "0 ok, 1 failed", "connection_lost:1"},
		"cut after 10s":         {policy{}, trickle{length: unknown, parts: 10, every: second, end: io.ErrUnexpectedEOF}, "1 ok, 1 failed", "connection_lost:1"},
		"cut after 10m":         {policy{}, trickle{length: unknown, parts: 600, every: second, end: io.ErrUnexpectedEOF}, "1 ok, 0 failed", ""},
	} {
		onFakeClock(t, c.policy, func(t *testing.T, b *clienttest.Breaker) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Hour, cancel)
			_ = download(ctx, b, c.body)
			pass(0)
			Equal(t, name, tally(b)+" "+kinds(b), c.tally+", 0 ignored map["+c.kind+"]")
		})
	}
}

func TestWithNoPolicyStalledBodiesAreStuckAndSilentStreamsAreNot(t *testing.T) {
	for length, want := range map[int64]client.State{9: client.Open, -1: client.Closed} {
		onFakeClock(t, client.Policy{}, func(t *testing.T, b *clienttest.Breaker) {
			for range 12 {
				go func() { _ = download(t.Context(), b, trickle{length: length}) }()
			}
			pass(11 * time.Second)
			Equal(t, fmt.Sprint("state with a length of ", length), b.State(), want)
		})
	}
}

func TestAProbeIsJudgedByItsBodyAndAHealthyStreamDoesNotHoldIt(t *testing.T) {
	onFakeClock(t, client.Policy{FailureCount: 1, Ramp: client.Off}, func(t *testing.T, b *clienttest.Breaker) {
		_ = b.Do(t.Context(), fail)
		Must(t, b.Wait(t.Context()))
		ErrorContains(t, download(t.Context(), b, trickle{length: -1, parts: 1, end: io.ErrUnexpectedEOF}), "EOF")
		Equal(t, "state after a body that broke", b.State(), client.Open)

		Must(t, b.Wait(t.Context()))
		go func() { _ = download(t.Context(), b, trickle{length: -1}) }()
		pass(time.Second)
		Equal(t, "state while a stream goes on", b.State(), client.Closed)
	})
}
