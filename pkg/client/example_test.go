package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

// The examples use the test kit's client, so that they run without a service.

func ExampleWithClassifier() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	errDeclined := errors.New("card declined")
	stripe, _ := c.Breaker("stripe", client.WithPolicy(client.Policy{FailureCount: 1}), client.WithClassifier(func(err error) client.Outcome {
		if errors.Is(err, errDeclined) {
			return client.Success // Stripe answered
		}
		return client.Failure
	}))
	err := stripe.Do(context.Background(), func(context.Context) error { return errDeclined })
	fmt.Println(err, stripe.State())
	// Output: card declined closed
}

func ExampleContextWithCost() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	model, _ := c.Breaker("model", client.WithPolicy(client.Policy{RateLimit: "1000/h"}))
	ctx := client.ContextWithPriority(context.Background(), client.Critical)
	for _, tokens := range []int{700, 700, 300} {
		fmt.Println(tokens, model.Do(client.ContextWithCost(ctx, tokens), func(context.Context) error { return nil }))
	}
	// Output:
	// 700 <nil>
	// 700 breakerd: model refused the call: rate_limit
	// 300 <nil>
}

func ExampleTransport() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer server.Close()
	stripe, _ := c.Breaker("stripe", client.WithPolicy(client.Policy{ConsecutiveFailures: 2}))

	hc := &http.Client{Transport: client.Transport(stripe, nil)}
	for range 3 {
		response, err := hc.Get(server.URL)
		if err != nil {
			fmt.Println("refused:", errors.Is(err, client.ErrRefused))
			continue
		}
		response.Body.Close()
		fmt.Println(response.Status)
	}
	// Output:
	// 502 Bad Gateway
	// 502 Bad Gateway
	// refused: true
}

func ExampleHostTransport() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	c.ForceOpen("http:localhost")

	hc := &http.Client{Transport: client.HostTransport(c.Client, nil)}
	_, err := hc.Get("http://localhost/hook") //nolint:bodyclose // a refusal has no response
	fmt.Println(errors.Unwrap(err))
	// Output: breakerd: http:localhost refused the call: forced_open
}

func ExampleCallWithFallback_staleValue() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	rates, _ := c.Breaker("rates")
	var lastKnown float64
	rate := func() (float64, error) {
		return client.CallWithFallback(context.Background(), rates,
			func(context.Context) (float64, error) { lastKnown = 1.08; return lastKnown, nil },
			func(_ context.Context, cause error) (float64, error) {
				if lastKnown == 0 {
					return 0, cause
				}
				return lastKnown, nil
			})
	}
	fmt.Println(rate())
	c.ForceOpen("rates")
	fmt.Println(rate())
	// Output:
	// 1.08 <nil>
	// 1.08 <nil>
}

func ExampleCallWithFallback_defaultValue() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	recommender, _ := c.Breaker("recommender")
	fmt.Println(client.CallWithFallback(context.Background(), recommender,
		func(context.Context) ([]string, error) { return nil, errors.New("timeout") },
		func(context.Context, error) ([]string, error) { return []string{"bestsellers"}, nil }))
	// Output: [bestsellers] <nil>
}

func ExampleBreaker_DoWithFallback_cleanError() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	c.ForceOpen("stripe")
	stripe, _ := c.Breaker("stripe")
	fmt.Println(stripe.DoWithFallback(context.Background(),
		func(context.Context) error { return nil },
		func(_ context.Context, cause error) error {
			if errors.Is(cause, client.ErrRefused) {
				return errors.New("payments are paused, and you were not charged")
			}
			return errors.New("we could not confirm the payment") // it may have gone through
		}))
	// Output: payments are paused, and you were not charged
}

func ExampleBreaker_Wait_queueForLater() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	c.ForceOpen("mail")
	mail, _ := c.Breaker("mail")
	ctx, later := context.Background(), make(chan string, 100)
	send := func(message string) error {
		return mail.DoWithFallback(ctx,
			func(context.Context) error { fmt.Println("sent", message); return nil },
			func(context.Context, error) error { fmt.Println("queued", message); later <- message; return nil })
	}
	_ = send("receipt")

	go c.Reset("mail")
	// The worker holds its queue until calls are admitted again.
	for len(later) > 0 && mail.Wait(ctx) == nil {
		_ = send(<-later)
	}
	// Output:
	// queued receipt
	// sent receipt
}

func ExamplePermit_Verdict() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	model, _ := c.Breaker("model", client.WithPolicy(client.Policy{MaxConcurrent: 1}))

	permit, err := model.Allow(context.Background())
	if err != nil {
		return
	}
	defer permit.Done(nil)
	permit.Verdict(nil) // the first token has arrived, and the rest may take minutes

	_, err = model.Allow(context.Background())
	fmt.Println(err)
	// Output: breakerd: model refused the call: bulkhead
}

func ExamplePermit_Finish() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	search, _ := c.Breaker("search")

	permit, err := search.Allow(context.Background())
	if err != nil {
		return
	}
	permit.Finish(client.Ignored) // the answer came from a cache, and says nothing about the dependency

	fmt.Println(c.Stats()[0].Ignored)
	// Output: 1
}

type quotaError struct{}

func (quotaError) Error() string       { return "account 4711 is over its quota" }
func (quotaError) FailureKind() string { return "quota" }

// An error can name its own kind of failure. Its text never leaves the process.
func Example_failureKind() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	mail, _ := c.Breaker("mail")
	_ = mail.Do(context.Background(), func(context.Context) error { return fmt.Errorf("sending: %w", quotaError{}) })
	_ = mail.Do(context.Background(), func(context.Context) error { return context.DeadlineExceeded })
	fmt.Println(c.Stats()[0].FailureKinds)
	// Output: map[quota:1 timeout:1]
}

func ExampleBreaker_InjectFaults() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	stripe, _ := c.Breaker("stripe")
	_ = stripe.InjectFaults(client.Faults{FailPercent: 100})
	fmt.Println(stripe.Do(context.Background(), func(context.Context) error { return nil }))
	// Output: breakerd: injected failure
}

// Retry goes outside the breaker, so each attempt counts once, and a refusal ends the retries.
func Example_retry() {
	c := clienttest.NewClient(nil)
	defer c.Close()
	stripe, _ := c.Breaker("stripe", client.WithPolicy(client.Policy{ConsecutiveFailures: 3, CallTimeout: time.Second}))
	ctx := context.Background()

	var err error
	for attempt := range 10 {
		time.Sleep(time.Duration(attempt) * time.Millisecond)
		err = stripe.Do(ctx, func(context.Context) error { return errors.New("connection reset") })
		if err == nil || errors.Is(err, client.ErrRefused) {
			break
		}
	}

	stats := c.Stats()[0]
	fmt.Println(err)
	fmt.Println(stats.Failures, "attempts and", stats.Refusals[client.ReasonLocalOpen], "refusal")
	// Output:
	// breakerd: stripe refused the call: local_open
	// 3 attempts and 1 refusal
}
