package test

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

// sidecar is a `breakerd proxy` process. It has a replica's shape, and its Service is the address that programs call.
type sidecar struct {
	*replica
	admin Service
}

func startProxy(t *testing.T, server string, flags ...string) sidecar {
	addr, admin := FreeAddr(t), FreeAddr(t)
	process := Command(t, append([]string{binary, "proxy", "--server", server, "--listen", addr, "--admin-listen", admin}, flags...)...)
	process.Env = []string{"BREAKERD_LISTEN=:0"} // as in the image, where it is meant for the service
	process.Start()
	Eventually(t, "the proxy listens", func() bool { return strings.Contains(process.String(), "listening on http://"+addr) })
	return sidecar{&replica{&Daemon{Process: process, Service: At(t, "http://"+addr), Addr: addr}}, At(t, "http://"+admin)}
}

func newUpstream(t *testing.T) *httptest.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s%s", body, r.Header.Get("Upgrade"))
	})
	routes.HandleFunc("/count", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n, " bytes")
	})
	// The stream never ends, so its event arrives only if nothing holds it back.
	routes.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: first\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	routes.HandleFunc("/socket", echoWebSocket)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server
}

// echoWebSocket knows only frames of under 126 bytes.
func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	accept := sha1.Sum([]byte(r.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n",
		base64.StdEncoding.EncodeToString(accept[:]))
	for header := make([]byte, 6); ; {
		if _, err := io.ReadFull(buffered, header); err != nil {
			return
		}
		payload, mask := make([]byte, header[1]&127), header[2:]
		_, _ = io.ReadFull(buffered, payload)
		for i := range payload {
			payload[i] ^= mask[i%4]
		}
		_, _ = conn.Write(append([]byte{header[0], header[1] & 127}, payload...))
	}
}

func TestCurlThroughTheProxyObeysTheFleetAndOutlivesTheService(t *testing.T) {
	quick(t)
	s, upstream := newReplica(t).start(), newUpstream(t).URL
	p := startProxy(t, s.URL, "--instance", "java-1", "--policy", "west:failure_percent=30",
		"--upstream", "east="+strings.Replace(upstream, "//", "//me:secret@", 1), "--upstream", "west="+upstream)
	curl := func() string {
		return run(t, "", nil, "curl", "-si", "--noproxy", "*", "-d", "an order", p.URL+"/echo")
	}
	Contains(t, curl(), "200 OK", "Breakerd-Upstream: east", "an order")
	s.Await("east", "has the call", func(b protocol.Breaker) bool { return b.Window.Successes == 1 })

	s.Force("east", "open", "1h")
	Eventually(t, "west serves", func() bool { return strings.Contains(curl(), "Breakerd-Upstream: west") })
	s.Await("west", "has the proxy's policy", func(b protocol.Breaker) bool { return b.Sources["failure_percent"] == "code" })
	s.Force("west", "open", "1h")
	Eventually(t, "both refuse", func() bool { return strings.Contains(curl(), "503 Service Unavailable") })
	Contains(t, curl(), "Retry-After: 3", "application/problem+json", `"reason":"forced_open"`)
	s.Force("west", "closed", "1h")
	Eventually(t, "west serves again", func() bool { return strings.Contains(curl(), "Breakerd-Upstream: west") })

	s.Kill()
	Eventually(t, "the proxy is disconnected", func() bool { return p.admin.Metric("circuit_breaker_client_cut_off") == 1 })
	Contains(t, curl(), "200 OK", "Breakerd-Upstream: west")
	Equal(t, "east's state", p.admin.Metric(`circuit_breaker_client_state{name="east"}`), 2)
	status, _ := p.admin.Try("GET", "/-/healthy", "")
	Equal(t, "the health route", status, 200)
	Equal(t, "the secret is in: "+p.String(), strings.Contains(p.String(), "secret"), false)
}

func TestJavaThroughTheProxy(t *testing.T) {
	Costly(t)
	quick(t)
	// Running a source file needs the compiler.
	Program(t, "javac")
	p := startProxy(t, FreeAddr(t), "--upstream", "east=http://"+FreeAddr(t), "--upstream", "west="+newUpstream(t).URL)
	printed := run(t, "", nil, "java", "-XX:TieredStopAtLevel=1", "testdata/Caller.java", p.URL)
	Contains(t, printed, "200 west an order\ndata: first\nthe socket said hello\n")
}

func TestTheProxyHoldsNoLargeUpload(t *testing.T) {
	quick(t)
	const megabytes = 256
	file := write(t, t.TempDir(), "upload", "")
	Must(t, os.Truncate(file, megabytes<<20))
	p := startProxy(t, FreeAddr(t), "--upstream", "east=http://"+FreeAddr(t), "--upstream", "west="+newUpstream(t).URL)
	// Given no value, curl leaves the header out and sends the length.
	for _, framing := range []string{"Transfer-Encoding:", "Transfer-Encoding: chunked"} {
		Equal(t, framing, run(t, "", nil, "curl", "-sS", "--noproxy", "*", "-H", framing, "-T", file, p.URL+"/count"), fmt.Sprint(megabytes<<20, " bytes"))
	}
	expectPeakUnderCap(t, p.replica, megabytes/2)
}

func TestNoRepeatableRequestFailsWhenTheFirstUpstreamDies(t *testing.T) {
	quick(t)
	// Another proxy is an upstream that can be killed outright.
	west := newUpstream(t).URL
	east := startProxy(t, FreeAddr(t), "--upstream", "behind="+west)
	p := startProxy(t, newReplica(t).start().URL, "--upstream", "east="+east.URL, "--upstream", "west="+west)
	var served atomic.Int64
	var callers sync.WaitGroup
	calling, stop := context.WithTimeout(t.Context(), 2*WaitLimit)
	defer callers.Wait()
	defer stop()
	for _, method := range []string{"GET", "PUT", "DELETE", "POST", "GET", "PUT"} {
		callers.Go(func() {
			for i := 0; calling.Err() == nil; i++ {
				body := fmt.Sprint(method, i)
				request, _ := http.NewRequest(method, p.URL+"/echo", strings.NewReader(body))
				if method == "POST" {
					request.Header.Set("Idempotency-Key", body)
				}
				response, err := p.HTTP.Do(request)
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := io.ReadAll(response.Body); response.Body.Close() != nil || err != nil || string(got) != body {
					t.Errorf("%s got %d %q, %v", body, response.StatusCode, got, err)
					return
				}
				served.Add(1)
			}
		})
	}
	Eventually(t, "east has served", func() bool { return served.Load() > 100 })
	east.Kill()
	Eventually(t, "east's circuit opens, and west serves", func() bool {
		return p.admin.Metric(`circuit_breaker_client_state{name="east"}`) > 0 &&
			p.admin.Metric(`circuit_breaker_client_calls_total{name="west",outcome="success"}`) > 100
	})
}

func TestTheProxyStopsGracefully(t *testing.T) {
	quick(t)
	upstream := newUpstream(t).URL
	p := startProxy(t, FreeAddr(t), "--upstream", "dep="+upstream, "--grace", "1h")
	request, _ := http.NewRequest("GET", p.URL+"/socket", nil)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	response, err := new(http.Transport).RoundTrip(request)
	Must(t, err)
	defer response.Body.Close()
	body, upload := io.Pipe()
	defer upload.Close()
	var uploading atomic.Bool
	order, _ := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got100Continue: func() { uploading.Store(true) },
	}), "POST", p.URL+"/echo", body)
	order.Header.Set("Expect", "100-continue")
	answer := make(chan string, 1)
	go func() {
		var text []byte
		if response, err := (&http.Transport{ExpectContinueTimeout: WaitLimit}).RoundTrip(order); err == nil {
			text, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		answer <- string(text)
	}()
	Eventually(t, "the upload has begun", uploading.Load)

	p.Signal(syscall.SIGTERM)
	Eventually(t, "it takes no new connection", func() bool { return !Listening(p.Addr) })
	fmt.Fprint(upload, "an order")
	Must(t, upload.Close())
	Equal(t, "the request in flight", <-answer, "an order")
	fmt.Fprint(response.Body.(io.Writer), "\x81\x83\x00\x00\x00\x00hi\n")
	frame, err := bufio.NewReader(response.Body).ReadString('\n')
	Must(t, err)
	Equal(t, "the WebSocket's frame", frame, "\x81\x03hi\n")
	Must(t, response.Body.Close())
	Equal(t, "the exit code", p.Wait(), 0)

	p = startProxy(t, FreeAddr(t), "--upstream", "dep="+upstream, "--grace", "10ms")
	stream, err := http.Get(p.URL + "/events")
	Must(t, err)
	defer stream.Body.Close()
	p.Signal(syscall.SIGTERM)
	Equal(t, "the exit code under an endless stream", p.Wait(), 0)
	Contains(t, p.String(), "outlasted --grace")
}
