// Package aws runs the recipe for aws-sdk-go-v2 that docs/go-client.md links to, against a mock of DynamoDB.
package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

type rig struct {
	breaker  *clienttest.Breaker
	db       *dynamodb.Client
	requests atomic.Int64
	// retries counts the times that the SDK chose to try again.
	retries atomic.Int64
}

// newRig answers each request with the next of the replies, such as "400 ThrottlingException", and then with the last again.
func newRig(t *testing.T, policy client.Policy, replies ...string) *rig {
	r := &rig{breaker: clienttest.NewBreaker(t, "dynamodb", client.WithPolicy(policy))}
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		digits, code, _ := strings.Cut(replies[min(int(r.requests.Add(1)), len(replies))-1], " ")
		status, err := strconv.Atoi(digits)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"__type": %q}`, code)
	}))
	t.Cleanup(mock.Close)
	cfg := aws.Config{
		Region: "test", BaseEndpoint: &mock.URL, HTTPClient: mock.Client(),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "test"}, nil
		}),
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) {
					r.retries.Add(1)
					return 0, nil
				})
			})
		},
	}
	cfg.APIOptions = append(cfg.APIOptions, guardAWS(r.breaker.Breaker))
	r.db = dynamodb.NewFromConfig(cfg)
	return r
}

func (r *rig) call(ctx context.Context) error {
	_, err := r.db.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: new("orders")})
	return err
}

func TestEachAttemptCountsWithItsKind(t *testing.T) {
	r := newRig(t, client.Policy{}, "400 ProvisionedThroughputExceededException", "500 InternalServerError", "200", "dropped", "400 ResourceNotFoundException")
	Must(t, r.call(t.Context()))
	_, found := errors.AsType[*types.ResourceNotFoundException](r.call(t.Context()))
	Equal(t, "the caller gets the SDK's own error", found, true)
	stats := r.breaker.Stats()
	Equal(t, "successes and failures", fmt.Sprint(stats.Successes, stats.FailureKinds), "2 map[connection_lost:1 http_500:1 throttled:1]")
}

func TestEachAttemptTakesAPermitAndARefusalIsNotRetried(t *testing.T) {
	r := newRig(t, client.Policy{RateLimit: "10/h"}, "400 ThrottlingException")
	refusal, _ := errors.AsType[*client.RefusedError](r.call(client.ContextWithCost(t.Context(), 6)))
	Equal(t, "the second attempt", fmt.Sprint(refusal), "breakerd: dynamodb refused the call: rate_limit")
	r.breaker.ForceOpen()
	Equal(t, "refused", errors.Is(r.call(t.Context()), client.ErrRefused), true)
	Equal(t, "requests", r.requests.Load(), 1)
	Equal(t, "retries", r.retries.Load(), 1)
}
