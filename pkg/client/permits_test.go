package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

const roundTrip = 2 * time.Millisecond

func quotaView(maxWait int64) state.View {
	return state.View{Name: "dep", Version: 1, Generation: "generation1", State: state.Closed, Policy: state.ClientPolicy{MaxCost: 100, MaxWait: maxWait}}
}

func viewIn(in state.State, version int64) state.View {
	return state.View{Name: "dep", Version: version, Generation: fmt.Sprint("generation", version), State: in}
}

func always(permits state.Permits) func(state.Want) state.Permits {
	return func(state.Want) state.Permits { return permits }
}

// onView runs a test on a client that has settled on one view.
func onView(t *testing.T, view state.View, answer func(state.Want) state.Permits, test func(*testing.T, *fakeService, *Breaker)) {
	s := &fakeService{delay: roundTrip, views: []state.View{view}, answer: answer}
	onService(t, s.roundTrip, func(t *testing.T, _ *Client, b *Breaker) {
		time.Sleep(500 * time.Millisecond)
		test(t, s, b)
	})
}

// push changes the breaker at the service, and streams that.
func (s *fakeService) push(b *Breaker, view state.View) {
	s.set(func() { s.views = []state.View{view} })
	b.client.receiveView(view)
}

func nothing(context.Context) error { return nil }

// try makes a call that takes no time, and says what came of it and after how long.
func try(ctx context.Context, b *Breaker) string {
	began, result := time.Now(), "made"
	err := b.Do(ctx, nothing)
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		result = string(refusal.Reason)
	} else if err != nil {
		result = err.Error()
	}
	return fmt.Sprint(result, " after ", time.Since(began))
}

func TestALimitedCallAsksOnceAndThenSpendsOrIsRefusedFromMemory(t *testing.T) {
	onView(t, quotaView(0), always(state.Permits{Count: 3, Valid: 500, AskAfter: 700, Reason: state.RefusedQuota}), func(t *testing.T, s *fakeService, b *Breaker) {
		for _, want := range []string{"made after 2ms", "made after 0s", "made after 0s", "rate_limit after 0s"} {
			Equal(t, "the call", try(t.Context(), b), want)
		}
		Equal(t, "the wait that is suggested", retryAfterOf(b.Do(t.Context(), nothing)), 700*time.Millisecond)
		time.Sleep(700 * time.Millisecond)
		Equal(t, "the call", try(t.Context(), b), "made after 2ms")
		Equal(t, "wants", fmt.Sprint(s.sum("dep").Wants[1]), "{normal [1] 5 702 0}")
		time.Sleep(500 * time.Millisecond)
		Equal(t, "once the permits have expired", try(t.Context(), b), "rate_limit after 0s")
		time.Sleep(time.Second)
		Equal(t, "unused", s.sum("dep").Unused, 2)
	})
}

func TestSpendingAHeldPermitAllocatesNothing(t *testing.T) {
	onView(t, quotaView(0), always(state.Permits{Count: 1e6, Valid: 500}), func(t *testing.T, _ *fakeService, b *Breaker) {
		ctx := ContextWithCost(t.Context(), 3)
		Must(t, b.Do(ctx, nothing))
		Equal(t, "allocations", testing.AllocsPerRun(1000, func() { Must(t, b.Do(ctx, nothing)) }), 0)
	})
}

func TestACallSpendsThePermitsOfLowerPrioritiesAndNotOfHigherOnes(t *testing.T) {
	onView(t, quotaView(0), always(state.Permits{Count: 10, Valid: 500, AskAfter: 500}), func(t *testing.T, _ *fakeService, b *Breaker) {
		for i, step := range []struct {
			priority Priority
			cost     int
			want     string
		}{
			{Normal, 1, "made after 2ms"}, {Background, 1, "made after 2ms"}, {Background, 10, "rate_limit after 0s"},
			{Critical, 17, "made after 0s"}, {Background, 1, "made after 0s"}, {Normal, 1, "rate_limit after 0s"},
		} {
			Equal(t, fmt.Sprint("call ", i), try(ContextWithCost(ContextWithPriority(t.Context(), step.priority), step.cost), b), step.want)
		}
	})
}

func TestWaitersAreServedByPriorityAndThenInOrder(t *testing.T) {
	onView(t, quotaView(1000), always(state.Permits{AskAfter: 298}), func(t *testing.T, s *fakeService, b *Breaker) {
		left := 0
		s.set(func() {
			s.answer = func(want state.Want) (permits state.Permits) {
				if permits.AskAfter = 298; len(want.Costs) > 0 && left > 0 {
					permits.Count, left = 1, left-1
				}
				return permits
			}
		})
		var calls sync.WaitGroup
		results := make([]string, 5)
		cancelled, cancel := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{ContextWithPriority(t.Context(), Background), cancelled, t.Context(), t.Context(), ContextWithPriority(t.Context(), Critical)} {
			calls.Go(func() { results[i] = try(ctx, b) })
			time.Sleep(10 * time.Millisecond)
		}
		cancel()
		time.Sleep(270 * time.Millisecond) // background and normal have now been told no twice
		s.set(func() { left = 1 })
		time.Sleep(285 * time.Millisecond)
		s.set(func() { left = 1 })
		calls.Wait()
		Equal(t, "results", strings.Join(results, "; "),
			"rate_limit after 902ms; context canceled after 40ms; made after 592ms; rate_limit after 882ms; made after 302ms")
	})
}

func TestACallWaitsForHalfOfItsDeadlineAtMostAndNeverOnAnOpenCircuit(t *testing.T) {
	onView(t, quotaView(60_000), always(state.Permits{AskAfter: 98}), func(t *testing.T, s *fakeService, b *Breaker) {
		ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
		defer cancel()
		Equal(t, "with a deadline", try(ctx, b), "rate_limit after 402ms")
		time.AfterFunc(1050*time.Millisecond, func() { s.push(b, viewIn(state.Open, 2)) })
		Equal(t, "waiting at a trip", try(t.Context(), b), "open after 1.052s")
		s.push(b, viewIn(state.Open, 3))
		Equal(t, "while open", try(t.Context(), b), "open after 2ms")
	})
}

func TestWaitersAreBoundedAndAreFreedByARecoveryOrByClose(t *testing.T) {
	limited := viewIn(state.HalfOpen, 1)
	limited.Policy.MaxWait = 60_000
	for want, end := range map[string]func(*fakeService, *Breaker){
		"made after 1s":      func(s *fakeService, b *Breaker) { s.push(b, viewIn(state.Closed, 2)) },
		"half_open after 1s": func(_ *fakeService, b *Breaker) { _ = b.client.Close() },
	} {
		onView(t, limited, always(state.Permits{AskAfter: 30_000}), func(t *testing.T, s *fakeService, b *Breaker) {
			var calls sync.WaitGroup
			calls.Go(func() { Equal(t, "a waiting call", try(t.Context(), b), want) })
			synctest.Wait()
			for range 9999 {
				b.update(func(now int64) { b.core.Request(now, core.Demand{Priority: 1, Cost: 1, WaitUntil: now + 60_000}) })
			}
			Equal(t, "one call too many", try(t.Context(), b), "half_open after 0s")
			time.Sleep(time.Second)
			end(s, b)
			calls.Wait()
		})
	}
}

func TestAnAnswerOfNothingIsNotAskedForInATightLoop(t *testing.T) {
	onView(t, quotaView(120), always(state.Permits{}), func(t *testing.T, s *fakeService, b *Breaker) {
		Equal(t, "the call", try(t.Context(), b), "rate_limit after 122ms")
		Equal(t, "asks", len(s.sum("dep").Wants), 11)
	})
}

func TestBadTermsAreErrorsThatCountAsNothing(t *testing.T) {
	onView(t, quotaView(0), always(state.Permits{Count: 1000, Valid: 500}), func(t *testing.T, _ *fakeService, b *Breaker) {
		free, _ := b.client.Breaker("free")
		Must(t, errors.Join(free.Do(ContextWithCost(t.Context(), 101), nothing), b.Do(ContextWithPriority(t.Context(), "CRITICAL"), nothing)))
		for _, b := range []*Breaker{b, free} {
			ErrorContains(t, b.Do(ContextWithCost(t.Context(), -1), nothing), "cost is -1; write a whole number")
			ErrorContains(t, b.Wait(ContextWithPriority(t.Context(), "urgent")), "write critical, normal or background")
		}
		err := b.DoWithFallback(ContextWithCost(t.Context(), 101), nothing, func(context.Context, error) error { return nil })
		ErrorContains(t, err, "rate_limit allows only 100")
		Equal(t, "it is a refusal", errors.Is(err, ErrRefused), false)
		stats := b.client.Stats()[0]
		Equal(t, "calls counted", stats.Successes+stats.Failures+stats.Ignored+stats.Refusals[ReasonRateLimit], 1)
		_, err = b.client.Breaker("other", WithPolicy(Policy{RateLimit: "20"}))
		ErrorContains(t, err, "rate_limit", `write "20/s"`)
	})
}

func TestAFirstCallWaitsForTheViewOfALimitedOrConfiguredName(t *testing.T) {
	s := &fakeService{delay: roundTrip, hidden: true, configured: []state.Pattern{"file:*"}, answer: always(state.Permits{AskAfter: 500})}
	for _, name := range []string{"file:a", "code", "plain"} {
		view := quotaView(0)
		view.Name = name
		s.views = append(s.views, view)
	}
	onService(t, s.roundTrip, func(t *testing.T, c *Client, _ *Breaker) {
		for name, want := range map[string]string{"file:a": "rate_limit after 4ms", "code": "rate_limit after 4ms", "plain": "made after 0s"} {
			time.Sleep(10 * time.Millisecond)
			b, _ := c.Breaker(name, WithPolicy(map[string]Policy{"code": {RateLimit: "100/s"}}[name]))
			Equal(t, name, try(t.Context(), b), want)
			time.Sleep(3 * time.Second)
		}
	})
}

// madeIn offers a call each millisecond, and returns how many were made.
func madeIn(d time.Duration, b *Breaker, result error) (made int) {
	for began := time.Now(); time.Since(began) < d; time.Sleep(time.Millisecond) {
		if !errors.Is(b.Do(context.Background(), func(context.Context) error { return result }), ErrRefused) {
			made++
		}
	}
	return made
}

func between(t *testing.T, what string, got, low, high int) {
	t.Helper()
	if got < low || got > high {
		t.Fatalf("%s: got %d, want %d to %d", what, got, low, high)
	}
}

func TestWithNoAnswerACallWaitsBrieflyAndTheBreakerMakesItsOwnPermits(t *testing.T) {
	onView(t, quotaView(0), always(state.Permits{AskAfter: 100}), func(t *testing.T, s *fakeService, b *Breaker) {
		s.set(func() { s.grant.OwnRate = state.OwnRate{PerSecond: 4, MaxPerSecond: 20} })
		Equal(t, "connected", try(t.Context(), b), "rate_limit after 2ms")
		time.Sleep(2 * time.Second)
		s.set(func() { s.down = true })
		hurried, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		Equal(t, "a call in a hurry", try(hurried, b), "rate_limit after 50ms")
		Equal(t, "the next", try(t.Context(), b), "rate_limit after 200ms")
		between(t, "calls in the first second, rising from 4", madeIn(time.Second, b, nil), 4, 6)
		madeIn(4*time.Second, b, nil)
		between(t, "calls a second at the most", madeIn(time.Second, b, nil), 19, 21)
		between(t, "failing calls in a second", madeIn(time.Second, b, io.EOF), 4, 7)

		heard := len(s.heard("dep"))
		s.set(func() { s.down = false })
		time.Sleep(4 * time.Second)
		Equal(t, "its own rate, as the service hears", s.heard("dep")[heard].OwnPerSecond, 20)
		Equal(t, "connected again", madeIn(time.Second, b, nil), 0)
	})
}

func TestAProcessThatNeverReachedTheServiceTakesATenthOfTheLimit(t *testing.T) {
	onFrozenService(t, func(t *testing.T, c *Client, _ *Breaker) {
		b, _ := c.Breaker("quota", WithPolicy(Policy{RateLimit: "100/s", MaxWait: time.Second}))
		between(t, "calls in ten seconds", madeIn(10*time.Second, b, nil), 97, 100)
	})
}

func TestDisconnectedWithNoRateTheLocalCircuitDecidesAloneUntilTheServiceIsBack(t *testing.T) {
	onView(t, viewIn(state.HalfOpen, 1), always(state.Permits{AskAfter: 100}), func(t *testing.T, s *fakeService, b *Breaker) {
		s.set(func() { s.down = true })
		Equal(t, "the probe", try(t.Context(), b), "made after 250ms")
		Equal(t, "state", b.State(), Closed)
		s.set(func() { s.down = false })
		time.Sleep(time.Second)
		Equal(t, "connected again", try(t.Context(), b), "half_open after 2ms")
	})
}

func TestAWorkerThatWaitsOnAnOpenCircuitGetsItsTurnToAsk(t *testing.T) {
	open := viewIn(state.Open, 1)
	open.Left = 2000
	onView(t, open, always(state.Permits{AskAfter: 2500}), func(t *testing.T, s *fakeService, b *Breaker) {
		for _, want := range []time.Duration{1502 * time.Millisecond, 2500 * time.Millisecond} {
			began := time.Now()
			Must(t, b.Wait(t.Context()))
			Equal(t, "the wait", time.Since(began), want)
			Equal(t, "the call", try(t.Context(), b), "open after 2ms")
		}
		began := time.Now()
		open.Version, open.Left = 2, 0
		time.AfterFunc(10*time.Millisecond, func() { s.push(b, open) })
		Must(t, b.Wait(t.Context()))
		Equal(t, "the wait that a new version ends", time.Since(began), 10*time.Millisecond)
	})
}

func TestANewGenerationDropsThePermitsAndMakesCallsLate(t *testing.T) {
	onView(t, viewIn(state.HalfOpen, 1), always(state.Permits{Count: 5, Valid: 5000, AskAfter: 5000}), func(t *testing.T, s *fakeService, b *Breaker) {
		running, err := b.Allow(t.Context())
		Must(t, err)
		s.set(func() { s.answer = always(state.Permits{AskAfter: 5000}) })
		s.push(b, viewIn(state.Open, 2))
		running.conclude(verdict{Failure, "http_429", 20 * time.Second})
		Equal(t, "the next call", try(t.Context(), b), "open after 2ms")
		sum := s.sum("dep")
		Equal(t, "failures, late ones and their wait", fmt.Sprint(sum.Failures, sum.Late.Failures, sum.RetryAfter), "0 1 20000")
	})
}

func TestAtASlowPaceOnlyCriticalCallsAskAsSoonAsAViewComes(t *testing.T) {
	onView(t, viewIn(state.Closed, 1), always(state.Permits{Count: 1, Valid: 5000}), func(t *testing.T, s *fakeService, b *Breaker) {
		s.set(func() { s.pace = 2000 })
		Must(t, b.Do(t.Context(), nothing))
		Must(t, b.client.Flush(t.Context()))
		s.push(b, viewIn(state.HalfOpen, 2))
		Equal(t, "a normal call", try(t.Context(), b), "half_open after 0s")
		Equal(t, "a critical call", try(ContextWithPriority(t.Context(), Critical), b), "made after 2ms")
		time.Sleep(2100 * time.Millisecond)
		Equal(t, "a normal call after the next report", try(t.Context(), b), "made after 0s")
	})
}

func TestAPromptGrantHasEachOutcomeReportedAtOnce(t *testing.T) {
	for prompt, want := range map[bool]int64{true: 1, false: 0} {
		onView(t, viewIn(state.HalfOpen, 1), always(state.Permits{Count: 1}), func(t *testing.T, s *fakeService, b *Breaker) {
			s.set(func() { s.grant.Prompt = prompt })
			Must(t, b.Do(t.Context(), nothing))
			time.Sleep(2 * roundTrip)
			Equal(t, "successes at the service", s.sum("dep").Successes, want)
		})
	}
}

func TestLaterStepsNeedNoPermitButEachStatementUnderARateLimitPays(t *testing.T) {
	onView(t, viewIn(state.HalfOpen, 1), always(state.Permits{AskAfter: 100}), func(t *testing.T, s *fakeService, b *Breaker) {
		Equal(t, "a later step", try(adapter.Paid(t.Context()), b), "made after 0s")
		Equal(t, "a statement in a transaction", try(adapter.MustRun(t.Context()), b), "made after 0s")
		time.Sleep(time.Second)
		Equal(t, "wants", len(s.sum("dep").Wants), 0)

		quota := quotaView(1000)
		quota.Version = 2
		s.push(b, quota)
		s.set(func() { s.answer = always(state.Permits{Count: 1, AskAfter: 98}) })
		for range 3 {
			Equal(t, "a statement under a rate_limit", try(adapter.MustRun(t.Context()), b), "made after 0s")
		}
		Equal(t, "the call after those three", try(t.Context(), b), "made after 302ms")
	})
}

func TestShadowModeAsksButNeverWaitsOrFails(t *testing.T) {
	view := quotaView(5000)
	view.Policy.Shadow = new(true)
	onView(t, view, always(state.Permits{AskAfter: 100}), func(t *testing.T, s *fakeService, b *Breaker) {
		Equal(t, "the call", try(t.Context(), b), "made after 2ms")
		Equal(t, "one that costs too much", try(ContextWithCost(t.Context(), 101), b), "made after 0s")
		Must(t, b.client.Flush(t.Context()))
		Equal(t, "shadowed", s.sum("dep").Shadowed, state.Shadowed{Refused: 2, Successes: 2})
	})
}

func TestReportsTellOfStuckCallsEachSecondAndStopWhenNothingHappens(t *testing.T) {
	view := viewIn(state.Closed, 1)
	view.Policy.StuckAfter = 2000
	onView(t, view, nil, func(t *testing.T, s *fakeService, b *Breaker) {
		Equal(t, "idle before any call", s.latest("dep").Idle, true)
		permit, err := b.Allow(t.Context())
		Must(t, err)
		time.Sleep(3500 * time.Millisecond)
		latest := s.latest("dep")
		Equal(t, "reports, running and stuck", fmt.Sprint(len(s.heard("dep")), latest.Running, latest.Stuck), "5 1 1")
		permit.Done(nil)
		time.Sleep(9 * time.Minute)
		Equal(t, "reports", len(s.heard("dep")), 6)
		time.Sleep(time.Minute)
		Equal(t, "idle at the renewal", s.latest("dep").Idle, true)
		runtime.KeepAlive(b) // or the client would let it go
	})
}
