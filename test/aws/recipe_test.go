package aws

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/breakerd/breakerd/pkg/client"
)

// guardAWS puts a breaker inside the SDK's retries, so that each attempt takes a permit and counts.
// The SDK does not retry a refusal, and its error matches client.ErrRefused.
func guardAWS(b *client.Breaker) func(*middleware.Stack) error {
	attempt := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
		out middleware.FinalizeOutput, meta middleware.Metadata, err error,
	) {
		permit, err := b.Allow(ctx)
		if err != nil {
			return out, meta, err
		}
		out, meta, err = next.HandleFinalize(permit.Context(), in)
		permit.Done(awsVerdict(err))
		return out, meta, err
	}
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("breakerd", attempt), middleware.After)
	}
}

func awsVerdict(err error) error {
	reply, ok := errors.AsType[*smithyhttp.ResponseError](err)
	switch {
	case !ok || reply.HTTPStatusCode() < 300: // no error, or no whole reply
		return err
	case retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool():
		return awsFailure("throttled")
	case reply.HTTPStatusCode() == 429 || reply.HTTPStatusCode() >= 500:
		return awsFailure(fmt.Sprint("http_", reply.HTTPStatusCode()))
	}
	return nil // an answer, such as "no such table"
}

type awsFailure string

func (f awsFailure) Error() string       { return string(f) }
func (f awsFailure) FailureKind() string { return string(f) }
