// Package grpcbreaker guards gRPC calls with a breaker.
//
// Unavailable, DeadlineExceeded, ResourceExhausted, Internal, Unknown and
// DataLoss are failures, Canceled is ignored, and every other code is a success:
// the server answered. A request that cannot be sent as it is written is ignored.
// So is a standard health check that works, since a server can be alive and fail every other call.
// A refusal has the code Unavailable and matches [client.ErrRefused].
// A bad priority or cost has InvalidArgument, and a message over a size limit is ignored.
//
// After a long outage grpc-go waits up to two minutes between attempts to connect. A probe resets
// that wait, and gives the connection up to 750 ms, or half of the call's deadline, to come up.
package grpcbreaker

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// reconnectWait is how long a probe waits for a connection. A failed attempt does not change the
// channel's state, so the wait is spent in full while the server is down.
const reconnectWait = 750 * time.Millisecond

// healthService begins the methods of gRPC's standard health check.
const healthService = "/grpc.health.v1.Health/"

// Option configures an interceptor.
type Option func(*guard)

// WithFailureCodes replaces the codes that count as failures.
func WithFailureCodes(failures ...codes.Code) Option {
	return func(g *guard) { g.failures = failures }
}

type guard struct{ failures []codes.Code }

func newGuard(opts []Option) *guard {
	g := &guard{failures: []codes.Code{
		codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Internal, codes.Unknown, codes.DataLoss,
	}}
	for _, opt := range opts {
		if opt != nil {
			opt(g)
		}
	}
	return g
}

// notSent is the error of a call that the breaker did not let out.
type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

func (e notSent) GRPCStatus() *status.Status {
	if s := status.FromContextError(e.error); s.Code() != codes.Unknown {
		return s
	}
	if errors.Is(e.error, client.ErrRefused) || errors.Is(e.error, client.ErrInjected) {
		return status.New(codes.Unavailable, e.Error())
	}
	return status.New(codes.InvalidArgument, e.Error()) // such as a bad cost, which no retry would mend
}

// Unary returns an interceptor for [grpc.WithChainUnaryInterceptor].
func Unary(b *client.Breaker, opts ...Option) grpc.UnaryClientInterceptor {
	g := newGuard(opts)
	return func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, callOpts ...grpc.CallOption) error {
		permit, err := b.Allow(ctx)
		if err != nil {
			return notSent{err}
		}
		call := adapt(permit, method)
		defer call.Release()
		reconnectForTrial(permit.Context(), call, cc)
		var trailer metadata.MD
		err = invoke(permit.Context(), method, request, reply, cc, append(slices.Clip(callOpts), grpc.Trailer(&trailer))...)
		g.finish(permit, call, err, len(trailer) > 0)
		return err
	}
}

func adapt(permit *client.Permit, method string) adapter.Call {
	call := adapter.Adapt(permit)
	if strings.HasPrefix(method, healthService) {
		call.ProvesNothing()
	}
	return call
}

// reconnectForTrial lets a probe reach the server. After a long outage grpc-go waits up to
// two minutes between attempts to connect, and meanwhile fails each call without trying.
func reconnectForTrial(ctx context.Context, call adapter.Call, cc *grpc.ClientConn) {
	if !call.IsTrial() || cc == nil || cc.GetState() != connectivity.TransientFailure {
		return
	}
	wait := reconnectWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	cc.ResetConnectBackoff()
	cc.WaitForStateChange(ctx, connectivity.TransientFailure)
}
