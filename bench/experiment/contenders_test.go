package experiment

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/breakerd/breakerd/bench/peers"
	"github.com/breakerd/breakerd/internal/simulate"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
)

// contender starts a breaker on each instance.
type contender struct {
	name string
	// policy is breakerd's. A peer has none, and builds each instance's breaker by itself.
	policy *client.Policy
	build  func() simulate.Guard
}

const (
	adaptive        = "adaptive"
	matchedBreaker  = "gobreaker"
	matchedFailsafe = "failsafe-go"
)

var contenders = []contender{
	{name: adaptive, policy: &client.Policy{}},
	{name: matchedBreaker, build: twoStep(peers.Settings())},
	{name: matchedFailsafe, build: func() simulate.Guard { return withPermits(peers.Failsafe()) }},
	{name: "gobreaker defaults", build: twoStep(gobreaker.Settings{})},
	{name: "gobreaker quick", build: twoStep(peers.QuickSettings())},
	{name: "throttler", build: func() simulate.Guard { return withPermits(peers.Throttler()) }},
}

type guardFunc func() func(error)

func (f guardFunc) Begin() func(error) { return f() }

func twoStep(settings gobreaker.Settings) func() simulate.Guard {
	return func() simulate.Guard {
		b := gobreaker.NewTwoStepCircuitBreaker[struct{}](settings)
		return guardFunc(func() func(error) {
			done, _ := b.Allow() // done is nil with an error
			return done
		})
	}
}

func withPermits(b interface {
	TryAcquirePermit() bool
	RecordError(error)
},
) simulate.Guard {
	end := b.RecordError
	return guardFunc(func() func(error) {
		if !b.TryAcquirePermit() {
			return nil
		}
		return end
	})
}

func (c contender) start(t *testing.T, redisURL string, instances int) (guards []simulate.Guard, stop func()) {
	if c.policy == nil {
		for range instances {
			guards = append(guards, c.build())
		}
		return guards, func() {}
	}
	fleet := simulate.Start(t, redisURL)
	var first *simulate.Instance
	for i := range instances {
		first = fleet.Join(fmt.Sprint("web-", instances-i), *c.policy)
		guards = append(guards, first)
	}
	ctx, endTrace := context.WithCancel(t.Context())
	var tracing sync.WaitGroup
	if *verbose {
		tracing.Go(func() { trace(ctx, fleet) })
	}
	return guards, func() {
		endTrace()
		tracing.Wait()
		Must(t, first.Client.Status().Err)
		fleet.Stop()
	}
}

// trace prints the seconds since the trial began and the limit, whenever that changes.
func trace(ctx context.Context, fleet *simulate.Fleet) {
	for began, last := time.Now(), 0.0; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if a := fleet.Peek("dep").Adaptive; a != nil && a.Limit != last {
			last = a.Limit
			fmt.Printf("%.1f:%.3g ", time.Since(began).Seconds(), last)
		}
	}
}
