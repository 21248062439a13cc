package proxy

import (
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

const (
	// connectTimeout bounds a dial, and then a TLS handshake. It leaves time for a lost DNS query to be asked again.
	connectTimeout = 10 * time.Second
	// idleTimeout is under the minute after which many load balancers close an idle connection.
	idleTimeout = 50 * time.Second
	// pingAfter is the silence after which an HTTP/2 connection is checked, since all requests may share a dead one.
	pingAfter = 10 * time.Second
)

// sender makes the requests that a breaker has admitted.
type sender struct{ usual, upgrades *http.Transport }

func newSender() sender {
	transport := func() *http.Transport {
		return &http.Transport{
			DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
			MaxIdleConnsPerHost: 1024, IdleConnTimeout: idleTimeout, ExpectContinueTimeout: time.Second, DisableCompression: true,
		}
	}
	// Only HTTP/1.1 can upgrade.
	s := sender{usual: transport(), upgrades: transport()}
	s.usual.ForceAttemptHTTP2, s.usual.HTTP2 = true, &http.HTTP2Config{SendPingTimeout: pingAfter}
	return s
}

// sendError is the failure of a request that was admitted.
type sendError struct {
	error
	// neverLeft says that there was no connection to send it on.
	neverLeft bool
}

func (e *sendError) Unwrap() error { return e.error }

func (s sender) RoundTrip(r *http.Request) (*http.Response, error) {
	transport := s.usual
	if _, upgrades := r.Header["Upgrade"]; upgrades {
		transport = s.upgrades
	}
	var unconnected atomic.Bool
	if !isIdempotent(r) {
		// net/http asks for a second connection only when it knows that the request may be sent again.
		r = r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
			GetConn: func(string) { unconnected.Store(true) },
			GotConn: func(httptrace.GotConnInfo) { unconnected.Store(false) },
		}))
	}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, &sendError{err, unconnected.Load()}
	}
	return response, nil
}

func isIdempotent(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return r.Header.Get("Idempotency-Key") != ""
}
