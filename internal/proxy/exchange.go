package proxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/breakerd/breakerd/pkg/client"
)

// maxReadAhead is how much of a reply of known length is awaited before any of it is passed on.
// So an upstream that dies between the headers and the end of a short reply is still replaced by the next.
const maxReadAhead = 32 << 10

// exchange is one request on its way through the upstreams. It is the transport of that request's ReverseProxy.
type exchange struct {
	routes      []route
	caller      context.Context
	replyHeader http.Header
	// body is nil if there is none.
	body *requestBody

	// These say why there is no reply, if there is none.
	refusals     []*client.RefusedError
	failures     []string
	lastFailure  error
	invalidTerms error
}

var errNoReply = errors.New("no upstream replied")

// RoundTrip returns the reply of the last upstream that was tried, which may be a 429 or a 5xx.
func (x *exchange) RoundTrip(request *http.Request) (last *http.Response, _ error) {
	if x.body != nil {
		x.body.source = request.Body
	}
	for i, route := range x.routes {
		attempt := &attemptContext{Context: context.WithoutCancel(request.Context()), exchange: x}
		sent := request.WithContext(attempt)
		route.address(sent)
		if x.body != nil {
			var err error
			if sent.Body, err = x.body.open(); err != nil {
				break
			}
			sent.GetBody = x.body.open
		}
		response, err := route.guarded.RoundTrip(sent)
		attempt.answered.Store(true)
		if refusal, refused := errors.AsType[*client.RefusedError](err); refused {
			x.refusals = append(x.refusals, refusal)
			continue
		}
		failure, wasSent := errors.AsType[*sendError](err)
		if err != nil && !wasSent && x.caller.Err() == nil {
			x.invalidTerms = err // a cost above this upstream's whole limit, which may fit the next one's
			continue
		}
		if last != nil {
			_ = last.Body.Close()
		}
		repeatable := isIdempotent(request)
		if err == nil && repeatable && i < len(x.routes)-1 {
			err = readAhead(request, response)
		}
		if last = nil; err != nil {
			x.lastFailure, x.failures = err, append(x.failures, fmt.Sprintf("%s failed: %s", route.Name, describe(err)))
		} else {
			last = response
			last.Header[upstreamHeader] = []string{route.Name}
		}
		served := err == nil && response.StatusCode != http.StatusTooManyRequests && response.StatusCode < http.StatusInternalServerError
		if mayGoOn := repeatable || wasSent && failure.neverLeft; served || !mayGoOn || x.caller.Err() != nil {
			break
		}
	}
	if last == nil {
		return nil, errNoReply
	}
	return last, nil
}

// readAhead leaves alone a reply of unknown length, which may be a stream whose caller is waiting for its headers.
func readAhead(request *http.Request, response *http.Response) error {
	if response.ContentLength <= 0 || request.Method == http.MethodHead ||
		response.StatusCode == http.StatusNotModified || response.StatusCode == http.StatusNoContent {
		return nil
	}
	start := make([]byte, min(response.ContentLength, maxReadAhead))
	if _, err := io.ReadFull(response.Body, start); err != nil {
		_ = response.Body.Close()
		return err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return nil
}

// passOn prepares a reply for the caller.
func (x *exchange) passOn(response *http.Response) error {
	// Or net/http would guess a type for a reply that has none.
	x.replyHeader["Content-Type"] = nil
	// To reuse the connection, net/http would now discard the rest of the request's body, which the upstream may still want.
	if !x.hasWholeRequest() && response.StatusCode != http.StatusSwitchingProtocols {
		response.Header.Set("Connection", "close")
	}
	return nil
}

func (x *exchange) hasWholeRequest() bool { return x.body == nil || x.body.ended.Load() }
