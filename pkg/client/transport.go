package client

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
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
// Network errors, timeouts, 429, 5xx and a body that breaks off are failures, and
// a failure's Retry-After is a floor on the next cooldown. A request that cannot be
// sent as it is written is ignored. The response is returned whatever its status. The
// bulkhead slot and the deadline last until the body is closed or read to its end.
//
// A long upload that keeps moving is not taken for a stuck call, unless its body is an [os.File], which is sent unseen.
//
// A response's body that goes on is looked at every 5 s, or every second if it is a probe. It is then a success
// if it is open-ended (it has no length, and is an event stream or has no deadline within a minute), if its caller is not
// reading, or if parts keep arriving and no deadline will soon decide. One that has stalled fails at its deadline.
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
	var permit *Permit
	if err == nil {
		permit, err = b.Allow(request.Context())
	}
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, even when it sends nothing
		}
		if ctx := request.Context(); errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx) // as net/http gives it
		}
		return nil, err
	}
	call, bodyPending := adapt(permit), false
	defer func() {
		if !bodyPending {
			call.Release()
		}
	}()
	sent, upload := watchUpload(request)
	if permit.call.cancel != nil || permit.call.over != nil {
		sent = sent.WithContext(permit.Context())
	}
	response, err := upload.send(t.next, sent, call)
	if err != nil && (upload.failed() || isMalformed(err)) {
		permit.Finish(Ignored)
	}
	if err != nil || response == nil {
		permit.Verdict(err)
		return response, err
	}
	// A caller may send response.Request again, and the copy's context ends with this call.
	if response.Request == sent {
		response.Request = request
	} else if response.Request != nil && permit.call.cancel != nil {
		response.Request = response.Request.WithContext(request.Context())
	}
	if outcome := t.classify(response); outcome != Success {
		permit.conclude(verdict{outcome, "http_" + strconv.Itoa(response.StatusCode), retryAfterHeader(response.Header)})
	}
	if bodyPending = hasBody(request, response); bodyPending {
		response.Body = watchBody(response, call)
	} else {
		permit.Verdict(nil)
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
