package client

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// The kinds of failure that the client can tell by itself. A kind never comes from an error's text, which can hold secrets.
const (
	kindTimeout  = "timeout"
	kindHang     = "hang"
	kindDNS      = "dns"
	kindConnect  = "connect"
	kindTLS      = "tls"
	kindLost     = "connection_lost"
	kindPanic    = "panic"
	kindInjected = "injected"
)

// overrunKind is the kind of a call that is still running at its limit.
func overrunKind(limits *core.Limits) string {
	if limits.Limit() == limits.Timeout {
		return kindTimeout
	}
	return kindHang
}

// kindOf names a failure. adapterKind is what an adapter would call it, if one knows.
func (c *call) kindOf(err error, adapterKind string) string {
	type kinded interface {
		error
		FailureKind() string
	}
	if own, ok := errors.AsType[kinded](err); ok {
		if kind := own.FailureKind(); state.CheckKind(kind) == nil {
			return kind
		}
		return state.OtherKind
	}
	operation, isNetwork := errors.AsType[*net.OpError](err)
	netErr, mayTimeOut := errors.AsType[net.Error](err)
	switch {
	case is[*net.DNSError](err):
		return kindDNS
	case isNetwork && (operation.Op == "dial" || operation.Op == "proxyconnect"):
		return kindConnect
	case isPastDeadline(c.ctx), mayTimeOut && netErr.Timeout():
		return kindTimeout
	// crypto/tls reports an alert from the peer as an operation named "remote error".
	case is[*tls.CertificateVerificationError](err), is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch),
		isNetwork && operation.Op == "remote error":
		return kindTLS
	case adapterKind != "":
		return adapterKind
	case isNetwork, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return kindLost
	case errors.Is(err, ErrInjected):
		return kindInjected
	}
	return state.OtherKind
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

// isPastDeadline does not ask ctx.Err, since another timer for the same moment may have fired first.
func isPastDeadline(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return has && !time.Now().Before(deadline)
}
