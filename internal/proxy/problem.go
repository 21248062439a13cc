package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// problem is an answer of the proxy's own. A refusal names the breaker that may admit calls soonest.
type problem struct {
	wire.Problem
	Breaker string        `json:"breaker,omitempty"`
	Reason  client.Reason `json:"reason,omitempty"`
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	problem{Problem: wire.Problem{Status: status, Detail: detail}}.write(w)
}

func (p problem) write(w http.ResponseWriter) {
	p.Title = http.StatusText(p.Status)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_, _ = w.Write(append(wire.JSON(p), '\n')) // nobody is left to tell if the caller has gone
}

// explain answers a request that has no reply to pass on.
func (x *exchange) explain(w http.ResponseWriter, _ *http.Request, err error) {
	story := x.failures
	for _, refusal := range x.refusals {
		story = append(story, fmt.Sprintf("%s refused the call: %s", refusal.Name, refusal.Reason))
	}
	detail := strings.Join(story, "; ")
	switch {
	case errors.Is(context.Cause(x.caller), errBodyBroke):
		writeProblem(w, http.StatusBadRequest, errBodyBroke.Error())
	case !errors.Is(err, errNoReply):
		writeProblem(w, http.StatusBadGateway, fmt.Sprintf("the upgrade failed: %.200v", err))
	case errors.Is(x.lastFailure, context.DeadlineExceeded):
		writeProblem(w, http.StatusGatewayTimeout, detail)
	case x.lastFailure != nil:
		writeProblem(w, http.StatusBadGateway, detail)
	case len(x.refusals) == 0:
		writeProblem(w, http.StatusBadRequest, fmt.Sprintf("%s: %v", costHeader, x.invalidTerms))
	default:
		soonest := slices.MinFunc(x.refusals, func(a, b *client.RefusedError) int { return cmp.Compare(a.RetryAfter(), b.RetryAfter()) })
		status := http.StatusServiceUnavailable
		if soonest.Reason == client.ReasonRateLimit {
			status = http.StatusTooManyRequests
		}
		w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(soonest.RetryAfter().Seconds())))))
		problem{wire.Problem{Status: status, Detail: detail}, soonest.Name, soonest.Reason}.write(w)
	}
}

// describe quotes only the errors that hold no more than a host. Others can quote what was sent, and so a secret in the upstream's URL.
func describe(err error) string {
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Error()
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Error()
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return header.Error()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "it did not reply in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "it closed the connection"
	}
	return "it gave no valid HTTP reply"
}
