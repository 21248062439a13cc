package grpcbreaker

import (
	"errors"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// callersMistakes begin grpc-go's messages for a request that it will not send. Their codes are those of a failing server.
var callersMistakes = []string{
	"grpc: error while marshaling", "grpc: error while compressing", "grpc: message too large", "trying to send message larger than max",
	"grpc: Compressor is not installed", "no codec registered", "header key ", "there is an empty key in the header",
	"header list size to send violates", "SendMsg called after CloseSend",
}

// overLimit begins the message of either side for one that is larger than it was set up to take.
const overLimit = "grpc: received message larger than max"

// outcome reads a call's status. A server uses the same words for its own mistakes, so it matters whether the status came from one.
func (g *guard) outcome(err error, fromServer bool) client.Outcome {
	s := status.Convert(err)
	begins := func(words string) bool { return strings.HasPrefix(s.Message(), words) }
	switch {
	case err == nil:
		return client.Success
	case errors.Is(err, client.ErrRefused), begins(overLimit), !fromServer && slices.ContainsFunc(callersMistakes, begins):
		return client.Ignored
	case slices.Contains(g.failures, s.Code()):
		return client.Failure
	case s.Code() == codes.Canceled:
		return client.Ignored
	}
	return client.Success
}

// finish ends a call. The breaker's classifier has the last word on a failure.
func (g *guard) finish(permit *client.Permit, call adapter.Call, err error, fromServer bool) {
	outcome := g.outcome(err, fromServer)
	if outcome == client.Failure {
		call.Fail(err, kindOf(err))
	}
	permit.Finish(outcome)
}

// kindOf gives grpc_unavailable and the like.
func kindOf(err error) string { return "grpc_" + strings.ToLower(code.Code(status.Code(err)).String()) }
