// Package grpcbreaker guards gRPC calls with a breaker.
//
// Unavailable, DeadlineExceeded, ResourceExhausted, Internal, Unknown and
// DataLoss are failures, Canceled is ignored, and every other code is a success:
// the server answered. A refusal has the code Unavailable and matches
// [client.ErrRefused].
package grpcbreaker

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/breakerd/breakerd/pkg/client"
)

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

// verdict turns a call's error into one that the breaker will read the same way.
func (g *guard) verdict(err error) error {
	switch code := status.Code(err); {
	case errors.Is(err, client.ErrRefused), slices.Contains(g.failures, code):
		return err
	case code == codes.Canceled:
		return context.Canceled
	}
	return nil
}

// notSent is the error of a call that the breaker did not let out.
type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

func (e notSent) GRPCStatus() *status.Status {
	if s := status.FromContextError(e.error); s.Code() != codes.Unknown {
		return s
	}
	return status.New(codes.Unavailable, e.Error())
}

var errPanicked = errors.New("the call panicked")

// Unary returns an interceptor for [grpc.WithChainUnaryInterceptor].
func Unary(b *client.Breaker, opts ...Option) grpc.UnaryClientInterceptor {
	g := newGuard(opts)
	return func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, callOpts ...grpc.CallOption) error {
		permit, err := b.Allow(ctx)
		if err != nil {
			return notSent{err}
		}
		defer permit.Done(errPanicked)
		err = invoke(permit.Context(), method, request, reply, cc, callOpts...)
		permit.Verdict(g.verdict(err))
		return err
	}
}

// Stream returns an interceptor for [grpc.WithChainStreamInterceptor]. A stream
// is one call. Its verdict is its first message or, failing that, its status.
// It keeps its bulkhead slot until it ends, and CallTimeout limits its whole life.
func Stream(b *client.Breaker, opts ...Option) grpc.StreamClientInterceptor {
	g := newGuard(opts)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, callOpts ...grpc.CallOption) (grpc.ClientStream, error) {
		permit, err := b.Allow(ctx)
		if err != nil {
			return nil, notSent{err}
		}
		var stream grpc.ClientStream
		defer func() {
			if stream == nil {
				permit.Done(errPanicked)
			}
		}()
		// OnFinish also covers a stream that is cancelled, or whose connection closes, and is never read again.
		finish := grpc.OnFinish(func(err error) { permit.Done(g.verdict(err)) })
		opened, err := open(permit.Context(), desc, cc, method, append(slices.Clip(callOpts), finish)...)
		if err != nil {
			permit.Verdict(g.verdict(err))
			return nil, err
		}
		stream = guardedStream{opened, permit}
		return stream, nil
	}
}

type guardedStream struct {
	grpc.ClientStream
	permit *client.Permit
}

func (s guardedStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		s.permit.Verdict(nil)
	}
	return err
}
