package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

func start(t *testing.T, b *clienttest.Breaker, calls int) (permits []*client.Permit) {
	t.Helper()
	for range calls {
		permit, err := b.Allow(t.Context())
		Must(t, err)
		permits = append(permits, permit)
	}
	return permits
}

func cooldownLeft(b *clienttest.Breaker) time.Duration {
	if refusal, ok := errors.AsType[*client.RefusedError](b.Do(context.Background(), succeed)); ok && refusal.Reason == client.ReasonLocalOpen {
		return refusal.RetryAfter()
	}
	return 0
}

type waitFor time.Duration

func (waitFor) Error() string               { return "slow down" }
func (w waitFor) RetryAfter() time.Duration { return time.Duration(w) }

func TestTheFixedCircuitOpensOnARunOfFailuresAndProbesEveryTwoSeconds(t *testing.T) {
	onFakeClock(t, client.Policy{}, func(t *testing.T, b *clienttest.Breaker) {
		for range 12 {
			pass(10 * time.Millisecond)
			Equal(t, "error", b.Do(t.Context(), fail), ErrDown)
		}
		for range 20 {
			if left := cooldownLeft(b); left < 1600*time.Millisecond || left > 2400*time.Millisecond {
				t.Fatalf("the cooldown is %s, want 2s give or take 20%%", left)
			}
			Must(t, b.Wait(t.Context()))
			Equal(t, "the probe", b.Do(t.Context(), fail), ErrDown)
		}
	})
}

func TestTheFixedCircuitNeedsARunAsLongAsTheCallsThatItOvertook(t *testing.T) {
	onFakeClock(t, client.Policy{}, func(t *testing.T, b *clienttest.Breaker) {
		start(t, b, 30)
		for range 30 {
			pass(10 * time.Millisecond)
			Equal(t, "error", b.Do(t.Context(), fail), ErrDown)
		}
		Equal(t, "state", b.State(), client.Open)
	})
}

func TestOneProbeAtATimeAndAFailedOneLengthensTheCooldown(t *testing.T) {
	policy := client.Policy{FailureCount: 1, Cooldown: 20 * time.Second, JitterPercent: client.Off}
	onFakeClock(t, policy, func(t *testing.T, b *clienttest.Breaker) {
		for _, want := range []time.Duration{20 * time.Second, 40 * time.Second, time.Minute} {
			Equal(t, "error", b.Do(t.Context(), fail), ErrDown)
			Equal(t, "cooldown", cooldownLeft(b), want)
			Must(t, b.Wait(t.Context()))
		}
		start(t, b, 1)[0].Finish(client.Ignored)
		probe := start(t, b, 1)[0]
		ErrorContains(t, b.Do(t.Context(), succeed), "half_open")
		Must(t, b.Do(probe.Context(), succeed))
		probe.Done(nil)
		probe.Done(ErrDown)
		Equal(t, "state", b.State(), client.Closed)
	})
}

func TestTheLongerRetryAfterWinsUpToMaxCooldown(t *testing.T) {
	onFakeClock(t, client.Policy{ConsecutiveFailures: 1, Cooldown: time.Second, JitterPercent: client.Off}, func(t *testing.T, b *clienttest.Breaker) {
		calls := start(t, b, 4)
		for i, step := range [][2]time.Duration{{2, 2}, {20, 20}, {5, 20}, {3600, 60}} {
			calls[i].Done(waitFor(step[0] * time.Second))
			Equal(t, "cooldown", cooldownLeft(b), step[1]*time.Second)
		}
	})
}

func TestStuckCallsOpenTheCircuitAndTheSuccessOfOneClosesIt(t *testing.T) {
	onFakeClock(t, client.Policy{}, func(t *testing.T, b *clienttest.Breaker) {
		calls := start(t, b, 11)
		pass(time.Minute)
		Equal(t, "state with 11 stuck", b.State(), client.Closed)
		start(t, b, 1)
		pass(10 * time.Second)
		Equal(t, "state with 12 stuck", b.State(), client.Open)

		Must(t, b.Wait(t.Context()))
		start(t, b, 1)
		pass(10*time.Second + 100*time.Millisecond)
		Equal(t, "state once the probe is stuck too", b.State(), client.Open)

		calls[0].Done(nil)
		start(t, b, 50)
		pass(time.Minute)
		Equal(t, "state now that calls are known to be that slow", b.State(), client.Closed)
	})
}

func TestStuckCallsBesideSuccessesOpenNothing(t *testing.T) {
	onFakeClock(t, client.Policy{}, func(t *testing.T, b *clienttest.Breaker) {
		start(t, b, 30)
		for range 30 {
			pass(time.Second)
			Must(t, b.Do(t.Context(), succeed))
		}
	})
}

func TestOnlyCallsThatHaveHadTimeToFailHoldBackAPercentage(t *testing.T) {
	for older, want := range map[bool]client.State{true: client.Closed, false: client.Open} {
		onFakeClock(t, client.Policy{MinCalls: 4}, func(t *testing.T, b *clienttest.Breaker) {
			calls := start(t, b, 9)
			failing := map[bool][]*client.Permit{true: calls[5:], false: calls[:4]}[older]
			for _, call := range failing {
				call.Done(ErrDown)
			}
			Equal(t, "state", b.State(), want)
		})
	}
}

func TestTheTestKitEnforcesTheWholeRateLimit(t *testing.T) {
	onFakeClock(t, client.Policy{RateLimit: "10/m", MaxWait: 30 * time.Second}, func(t *testing.T, b *clienttest.Breaker) {
		Must(t, b.Do(client.ContextWithCost(t.Context(), 9), succeed))
		pass(20 * time.Second)
		Must(t, b.Do(t.Context(), succeed))
		ErrorContains(t, b.Do(t.Context(), succeed), "rate_limit")
		pass(20 * time.Second)
		began := time.Now()
		background := make(chan error)
		go func() { background <- b.Do(client.ContextWithPriority(t.Context(), client.Background), succeed) }()
		pass(time.Second)
		Must(t, b.Do(client.ContextWithCost(client.ContextWithPriority(t.Context(), client.Critical), 9), succeed))
		Equal(t, "the wait", time.Since(began), 20*time.Second)
		ErrorContains(t, <-background, "rate_limit")
	})
}
