package grpcbreaker

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// Stream returns an interceptor for [grpc.WithChainStreamInterceptor]. A stream is
// one call, and its status is its verdict. One that has delivered a message is a success
// if its caller ends it, or once it has lasted a few seconds. It keeps its bulkhead
// slot until it ends, and CallTimeout limits its whole life.
// Until its first message it cannot be told from a hang, so a server whose streams start silent should send one.
func Stream(b *client.Breaker, opts ...Option) grpc.StreamClientInterceptor {
	g := newGuard(opts)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, callOpts ...grpc.CallOption) (grpc.ClientStream, error) {
		permit, err := b.Allow(ctx)
		if err != nil {
			return nil, notSent{err}
		}
		s := &stream{guard: g, permit: permit, call: adapt(permit, method), sending: true}
		defer func() {
			if s.ClientStream == nil {
				s.call.Release()
			}
		}()
		reconnectForTrial(permit.Context(), s.call, cc)
		// OnFinish also covers a stream that is cancelled, or whose connection closes, and is never read again.
		opened, err := open(permit.Context(), desc, cc, method, append(slices.Clip(callOpts), grpc.OnFinish(s.finish))...)
		if err != nil {
			s.finish(err)
			return nil, err
		}
		s.ClientStream = opened
		s.setSending(false)
		return s, nil
	}
}

type stream struct {
	grpc.ClientStream
	guard  *guard
	permit *client.Permit
	call   adapter.Call

	mu sync.Mutex
	// reply is set by the first message.
	reply adapter.Reply
	// sending is set while an error may be this side's own.
	sending, finished bool
}

func (s *stream) setSending(sending bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sending = sending
}

func (s *stream) SendMsg(message any) error {
	s.setSending(true)
	defer s.setSending(false)
	return s.ClientStream.SendMsg(message)
}

func (s *stream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.reply == nil && !s.finished {
		s.reply = s.call.Replying(false)
	}
	return err
}

func (s *stream) finish(err error) {
	s.mu.Lock()
	reply, fromServer := s.reply, !s.sending
	s.finished = true
	s.mu.Unlock()
	switch {
	case reply == nil:
		s.guard.finish(s.permit, s.call, err, fromServer)
	case s.guard.outcome(err, fromServer) == client.Failure:
		reply.Broke(err, kindOf(err))
	default:
		reply.End()
	}
}
