package client_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

// dependency answers /STATUS?HEADER=VALUE, streams at /stream, and echoes after an upgrade.
func dependency(t *testing.T) *httptest.Server {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/stream":
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case "/hang":
			<-r.Context().Done()
		case "/upgrade":
			conn, buffered, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
		default:
			for name, values := range r.URL.Query() {
				w.Header()[name] = values
			}
			status, _ := strconv.Atoi(r.URL.Path[1:])
			w.WriteHeader(status)
			fmt.Fprint(w, "body")
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func get(hc *http.Client, url string) (string, error) {
	response, err := hc.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body)), err
}

func TestTransportJudgesStatusesAndReturnsResponsesUnchanged(t *testing.T) {
	s, b := dependency(t), clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{MaxConcurrent: 1}))
	hc := &http.Client{Transport: client.Transport(b.Breaker, s.Client().Transport)}
	for _, status := range []string{"200", "404", "402", "429", "500", "503"} {
		got, err := get(hc, s.URL+"/"+status)
		Must(t, err)
		Equal(t, "response", got, status+" body")
	}
	_, err := get(hc, "http://"+FreeAddr(t))
	ErrorContains(t, err, "connection refused")
	hc.Timeout = 50 * time.Millisecond
	_, err = get(hc, s.URL+"/hang")
	Equal(t, "timed out", os.IsTimeout(err), true)
	Equal(t, "counts", tally(b), "3 ok, 5 failed, 0 ignored")

	always := client.WithResponseClassifier(func(*http.Response) client.Outcome { return client.Ignored })
	_, err = get(&http.Client{Transport: client.Transport(b.Breaker, s.Client().Transport, always)}, s.URL+"/500")
	Must(t, err)
	Equal(t, "counts", tally(b), "3 ok, 5 failed, 1 ignored")
}

// contextSpy keeps the context under which a request was sent.
type contextSpy struct {
	http.RoundTripper
	ctx context.Context
}

func (s *contextSpy) RoundTrip(r *http.Request) (*http.Response, error) {
	s.ctx = r.Context()
	return s.RoundTripper.RoundTrip(r)
}

func TestTransportHoldsSlotAndDeadlineUntilTheBodyCloses(t *testing.T) {
	s := dependency(t)
	for path, status := range map[string]int{"/stream": 200, "/upgrade": 101} {
		b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{MaxConcurrent: 1, CallTimeout: time.Hour}))
		spy := &contextSpy{RoundTripper: s.Client().Transport}
		hc := &http.Client{Transport: client.Transport(b.Breaker, spy)}
		request, _ := http.NewRequest("GET", s.URL+path, nil)
		request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		response, err := hc.Do(request)
		Must(t, err)
		if Equal(t, "status", response.StatusCode, status); status == 101 {
			fmt.Fprintln(response.Body.(io.Writer), "first")
		}
		line, _ := bufio.NewReader(response.Body).ReadString('\n')
		Equal(t, "line", line, "first\n")
		Equal(t, "failures so far", b.Stats().Failures, 0)
		Equal(t, "reason", Reason(b.Do(t.Context(), succeed)), client.ReasonBulkhead)
		Must(t, spy.ctx.Err())
		Must(t, response.Body.Close())
		Equal(t, "deadline released", spy.ctx.Err(), context.Canceled)
		Equal(t, "counts", tally(b), "1 ok, 0 failed, 0 ignored")
		Must(t, b.Do(t.Context(), succeed))
	}
}

func TestARefusalClosesTheRequestBody(t *testing.T) {
	b := clienttest.NewBreaker(t, "dep")
	b.ForceOpen()
	body, writer := io.Pipe()
	request, _ := http.NewRequest("POST", "http://"+FreeAddr(t), body)
	_, err := client.Transport(b.Breaker, nil).RoundTrip(request) //nolint:bodyclose // a refusal has no response
	Equal(t, "refused", errors.Is(err, client.ErrRefused), true)
	_, err = writer.Write([]byte("x"))
	Equal(t, "writing the body", err, io.ErrClosedPipe)
}

func TestRetryAfterHoldsTheFleetWithinTheCap(t *testing.T) {
	s, service := dependency(t), embedded(t)
	only := Join(1, client.Policy{}, service)[0]
	for i, c := range []struct {
		status, headers string
		cooldown        int64
	}{
		{"429", "Retry-After=5", 5000},
		{"503", "Retry-After=99999999999999999999", 60_000},
		{"503", "Retry-After=" + url.QueryEscape("Mon, 01 Jan 2001 00:00:07 GMT") + "&Date=" + url.QueryEscape("Mon, 01 Jan 2001 00:00:00 GMT"), 7000},
		{"503", "Retry-After=soon", 1000},
	} {
		name := fmt.Sprint("api", i)
		b, _ := only.Client.Breaker(name, client.WithPolicy(client.Policy{FailureCount: 1, Cooldown: time.Second, JitterPercent: client.Off}))
		_, err := get(&http.Client{Transport: client.Transport(b, s.Client().Transport)}, s.URL+"/"+c.status+"?"+c.headers)
		Must(t, err)
		Equal(t, c.headers, service.AwaitState(name, state.Open).Trip.Cooldown, c.cooldown)
	}
}

type cannedTransport struct{}

func (cannedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: map[bool]int{true: 500, false: 200}[r.URL.Host == "dead.example"], Body: http.NoBody}, nil
}

func TestHostTransportGivesEveryHostItsOwnBreaker(t *testing.T) {
	nameOf := func(target string) string {
		c := clienttest.NewClient(t)
		_, err := get(&http.Client{Transport: client.HostTransport(c.Client, cannedTransport{})}, target)
		Must(t, errors.Join(err, state.CheckName(c.Stats()[0].Name)))
		return c.Stats()[0].Name
	}
	for target, want := range map[string]string{
		"https://API.Example.:443/x": "http:api.example", "http://a_b.example:8080": "http:a_b.example:8080",
		"http://[2001:db8::1]:81": "http:2001_db8__1:81", "http://[::1]": "http:__1",
	} {
		Equal(t, target, nameOf(target), want)
	}
	long := "http://" + strings.Repeat("a234567.", 31)
	for _, pair := range [][2]string{{long + "x", long + "y"}, {"http://bücher.example", "http://bächer.example"}, {"http://[fe80::1%25a]", "http://[fe80::1%25b]"}} {
		Equal(t, "the same breaker for "+pair[0], nameOf(pair[0]) == nameOf(pair[1]), false)
	}

	c := clienttest.NewClient(t)
	hc := &http.Client{Transport: client.HostTransport(c.Client, cannedTransport{}, client.WithBreakerOptions(client.WithPolicy(client.Policy{FailureCount: 1})))}
	_, _ = get(hc, "http://dead.example")
	for i := range 3000 {
		_, err := get(hc, fmt.Sprintf("http://host%d.example", i))
		Must(t, err)
	}
	_, err := get(hc, "http://dead.example")
	Equal(t, "reason", Reason(err), client.ReasonLocalOpen)
	Equal(t, "breakers", len(c.Stats()), 3001)
}

func TestABreakerCanBeChosenByAnythingInTheRequest(t *testing.T) {
	c := clienttest.NewClient(t)
	byTenant := client.WithBreakerName(func(r *http.Request) string { return r.URL.Query().Get("tenant") })
	hc := &http.Client{Transport: client.HostTransport(c.Client, cannedTransport{}, byTenant)}
	c.ForceOpen("acme")
	for tenant, want := range map[string]client.Reason{"acme": client.ReasonForcedOpen, "other": "", "": ""} {
		_, err := get(hc, "http://api.example?tenant="+tenant)
		Equal(t, "reason for "+tenant, Reason(err), want)
	}
	Equal(t, "breakers", len(c.Stats()), 2)
}
