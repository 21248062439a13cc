package client

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// TransportOption configures [Transport] and [HostTransport].
type TransportOption func(*transport)

// WithResponseClassifier replaces the rule that 429 and 5xx are failures and
// other statuses successes. It sees the headers, and must leave the body alone.
// Requests that get no response go to the breaker's own classifier.
func WithResponseClassifier(classify func(*http.Response) Outcome) TransportOption {
	return func(t *transport) { t.classify = classify }
}

type transport struct {
	next     http.RoundTripper
	classify func(*http.Response) Outcome
	// pick returns nil for a request that is not to be guarded.
	pick func(*http.Request) (*Breaker, error)

	name           func(*http.Request) string
	breakerOptions []Option
}

// Transport guards every request with one breaker. A nil next means
// [http.DefaultTransport].
//
// Network errors, timeouts, 429 and 5xx are failures, and a failure's
// Retry-After is a floor on the next cooldown. The verdict is given at the
// headers and the response is returned as it is, whatever its status. The
// bulkhead slot and the deadline last until the body is closed or read to its end.
func Transport(b *Breaker, next http.RoundTripper, opts ...TransportOption) http.RoundTripper {
	t := newTransport(next, opts)
	t.pick = func(*http.Request) (*Breaker, error) {
		if b == nil {
			return nil, errNilBreaker
		}
		return b, nil
	}
	return t
}

func newTransport(next http.RoundTripper, opts []TransportOption) *transport {
	t := &transport{next: next}
	for _, opt := range opts {
		if opt != nil {
			opt(t)
		}
	}
	if t.next == nil {
		t.next = http.DefaultTransport
	}
	if t.classify == nil {
		t.classify = classifyStatus
	}
	return t
}

func classifyStatus(response *http.Response) Outcome {
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= http.StatusInternalServerError {
		return Failure
	}
	return Success
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	b, err := t.pick(request)
	if b == nil && err == nil {
		return t.next.RoundTrip(request)
	}
	var c call
	if err == nil {
		err = b.admit(request.Context(), &c)
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, even when it sends nothing
		}
		return nil, err
	}
	defer c.end()
	if c.cancel != nil || c.over != nil {
		request = request.WithContext(c.ctx)
	}
	response, err := t.next.RoundTrip(request)
	if err != nil || response == nil {
		c.judge(err)
		return response, err
	}
	if c.open {
		c.conclude(t.classify(response), retryAfterHeader(response.Header))
	}
	if (c.cancel != nil || c.holdsSlot) && response.Body != nil && response.Body != http.NoBody {
		response.Body = holdUntilClosed(response.Body, &c)
	}
	return response, nil
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach the wrapped transport.
func (t *transport) CloseIdleConnections() {
	if next, ok := t.next.(interface{ CloseIdleConnections() }); ok {
		next.CloseIdleConnections()
	}
}

func retryAfterHeader(header http.Header) time.Duration {
	values := header["Retry-After"]
	if len(values) == 0 {
		return 0
	}
	// Out of range, ParseUint returns its maximum, which the policy then caps.
	if seconds, err := strconv.ParseUint(strings.TrimSpace(values[0]), 10, 32); !errors.Is(err, strconv.ErrSyntax) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(values[0])
	if err != nil {
		return 0
	}
	// By the server's own clock where it gives it.
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return until.Sub(now)
	}
	return time.Until(until)
}

// heldBody keeps a call's slot and deadline until the body is done with.
type heldBody struct {
	io.ReadCloser
	once sync.Once
	held call
}

func holdUntilClosed(body io.ReadCloser, c *call) io.ReadCloser {
	held := &heldBody{ReadCloser: body, held: call{breaker: c.breaker, cancel: c.cancel, holdsSlot: c.holdsSlot}}
	c.cancel, c.holdsSlot = nil, false
	// The body of a 101 response is the connection, and must stay writable.
	if writer, ok := body.(io.Writer); ok {
		return upgradedBody{held, writer}
	}
	return held
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.once.Do(b.held.release)
	}
	return n, err
}

func (b *heldBody) Close() error {
	defer b.once.Do(b.held.release)
	return b.ReadCloser.Close()
}

type upgradedBody struct {
	*heldBody
	io.Writer
}

// CloseWrite passes a half-close on, as a reverse proxy expects to.
func (b upgradedBody) CloseWrite() error {
	if conn, ok := b.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
