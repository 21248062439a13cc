package client_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
)

func TestMain(m *testing.M) { RunWithoutLeaks(m) }

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return ErrDown }

// onFakeClock runs a test on a breaker that has only its local circuit.
func onFakeClock(t *testing.T, policy client.Policy, test func(*testing.T, *clienttest.Breaker)) {
	synctest.Test(t, func(t *testing.T) { test(t, clienttest.NewBreaker(t, "dep", client.WithPolicy(policy))) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func tally(b *clienttest.Breaker) string {
	s := b.Stats()
	return fmt.Sprintf("%d ok, %d failed, %d ignored", s.Successes, s.Failures, s.Ignored)
}

func TestTheClientNeedsOnlyTheStandardLibrary(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	Must(t, err)
	for path := range strings.FieldsSeq(string(out)) {
		path = strings.TrimPrefix(path, "github.com/breakerd/breakerd/")
		if path != "internal/state" && path != "internal/wire" && !strings.HasPrefix(path, "pkg/client") {
			t.Errorf("it imports %s", path)
		}
	}
}

func TestAdmittingAndRefusingAllocateNothing(t *testing.T) {
	b := clienttest.NewBreaker(t, "dep")
	for _, force := range []func(){b.Reset, b.ForceOpen} {
		force()
		Equal(t, "allocations", testing.AllocsPerRun(1000, func() {
			_ = b.Do(t.Context(), succeed)
			_, _ = client.Call(t.Context(), b.Breaker, func(context.Context) (int, error) { return 1, nil })
			permit, err := b.Allow(t.Context())
			permit.Done(err)
		}), 0)
	}
}

func TestWhatCountsAsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		declined := errors.New("card declined")
		inner := clienttest.NewBreaker(t, "inner")
		inner.ForceOpen()
		for want, calls := range map[string][]func(ctx context.Context, cancel func()) error{
			"1 ok, 0 failed, 0 ignored": {func(context.Context, func()) error { return fmt.Errorf("charging: %w", declined) }},
			"0 ok, 1 failed, 0 ignored": {
				func(context.Context, func()) error { return ErrDown },
				func(ctx context.Context, _ func()) error { <-ctx.Done(); return ctx.Err() },
				func(context.Context, func()) error { time.Sleep(time.Minute); return nil },
			},
			"0 ok, 0 failed, 1 ignored": {
				func(_ context.Context, cancel func()) error { cancel(); return ErrDown },
				func(ctx context.Context, _ func()) error { return inner.Do(ctx, succeed) },
			},
		} {
			for _, call := range calls {
				b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{CallTimeout: time.Second}),
					client.WithClassifier(func(err error) client.Outcome {
						return map[bool]client.Outcome{true: client.Success, false: client.Failure}[errors.Is(err, declined)]
					}))
				ctx, cancel := context.WithCancel(t.Context())
				var returned error
				got := b.Do(ctx, func(ctx context.Context) error { returned = call(ctx, cancel); return returned })
				cancel()
				Equal(t, "error", got, returned)
				Equal(t, "counts", tally(b), want)
			}
		}
	})
}

func TestCancelledCallsDoNotBreakARun(t *testing.T) {
	b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{ConsecutiveFailures: 5}))
	for range 4 {
		_ = b.Do(t.Context(), fail)
	}
	for range 100 {
		_ = b.Do(t.Context(), func(context.Context) error { return context.Canceled })
	}
	Equal(t, "state", b.State(), client.Closed)
	_ = b.Do(t.Context(), fail)
	Equal(t, "state", b.State().String(), "open")
}

func TestSlowCallsOpenTheCircuit(t *testing.T) {
	onFakeClock(t, client.Policy{SlowCall: time.Second, MinCalls: 2}, func(t *testing.T, b *clienttest.Breaker) {
		Must(t, b.Do(t.Context(), succeed))
		Must(t, b.Do(t.Context(), func(context.Context) error { time.Sleep(time.Second); return nil }))
		Equal(t, "state", b.State(), client.Open)
	})
}

func TestTheBulkheadHoldsAnEarlyVerdictsSlotEvenWhenForcedClosed(t *testing.T) {
	onFakeClock(t, client.Policy{MaxConcurrent: 1}, func(t *testing.T, b *clienttest.Breaker) {
		b.ForceClosed()
		stream, err := b.Allow(t.Context())
		Must(t, err)
		stream.Verdict(nil)
		Equal(t, "reason", Reason(b.Do(t.Context(), succeed)), client.ReasonBulkhead)
		time.AfterFunc(time.Second, func() { stream.Done(ErrDown); stream.Done(ErrDown) })
		Must(t, b.Wait(t.Context()))
		Must(t, b.Do(t.Context(), func(ctx context.Context) error {
			Equal(t, "reason", Reason(b.Do(ctx, succeed)), client.ReasonBulkhead)
			return nil
		}))
		Equal(t, "counts", tally(b), "2 ok, 0 failed, 0 ignored")
	})
}

func TestConcurrentCallsAreAllCounted(t *testing.T) {
	b := clienttest.NewBreaker(t, "dep")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 50_000 {
				_ = b.Do(t.Context(), map[bool]func(context.Context) error{true: fail, false: succeed}[i%1000 == 999])
			}
		})
	}
	callers.Wait()
	Equal(t, "counts", tally(b), "399600 ok, 400 failed, 0 ignored")
}

func TestListenersCannotAffectCallsAndSeeEventsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clienttest.NewClient(t)
		b, err := c.Breaker("dep", client.WithPolicy(client.Policy{FailureCount: 1, Cooldown: time.Second, MaxCooldown: time.Second}))
		Must(t, err)
		var seen strings.Builder
		c.OnChange(nil)
		c.OnChange(func(e client.Event) {
			time.Sleep(time.Minute)
			fmt.Fprintf(&seen, "%s>%s ", e.From, e.To)
			panic(b.State())
		})
		began := time.Now()
		for range 3 {
			Equal(t, "error", b.Do(t.Context(), fail), ErrDown)
			pass(time.Second)
			Must(t, b.Do(t.Context(), succeed))
		}
		Equal(t, "time taken", time.Since(began), 3*time.Second)
		pass(time.Hour)
		Equal(t, "events", seen.String(), strings.Repeat("closed>open open>half_open half_open>closed ", 3))
	})
}

func TestAFallbackIsToldTheCauseAndIsNotUsedForAnAnswer(t *testing.T) {
	declined := errors.New("declined")
	b := clienttest.NewBreaker(t, "dep", client.WithPolicy(client.Policy{FailureCount: 1}), client.WithClassifier(func(err error) client.Outcome {
		return map[bool]client.Outcome{true: client.Success, false: client.Failure}[errors.Is(err, declined)]
	}))
	var got []string
	for _, result := range []error{nil, declined, context.Canceled, ErrDown, nil} {
		got = append(got, fmt.Sprint(b.DoWithFallback(t.Context(), func(context.Context) error { return result },
			func(_ context.Context, cause error) error { return fmt.Errorf("fallback for %w", cause) })))
	}
	Equal(t, "results", strings.Join(got, "; "),
		"<nil>; declined; context canceled; fallback for the dependency is down; fallback for breakerd: dep refused the call: local_open")
	Equal(t, "fallbacks", b.Stats().Fallbacks, 2)
}

func TestInjectedFaults(t *testing.T) {
	onFakeClock(t, client.Policy{FailurePercent: client.Off, CallTimeout: time.Second, MaxConcurrent: 1}, func(t *testing.T, b *clienttest.Breaker) {
		Must(t, b.InjectFaults(client.Faults{FailPercent: 30}))
		for range 1000 {
			if err := b.Do(t.Context(), succeed); err != nil {
				Equal(t, "error", err, client.ErrInjected)
			}
		}
		if failures := b.Stats().Failures; failures < 210 || failures > 390 {
			t.Fatalf("%d of 1000 calls failed, want about 300", failures)
		}
		Must(t, b.InjectFaults(client.Faults{DelayPercent: 100, Delay: time.Hour}))
		Equal(t, "error", b.Do(t.Context(), succeed), context.DeadlineExceeded)
		Must(t, b.InjectFaults(client.Faults{}))
		Must(t, b.Do(t.Context(), succeed))
		ErrorContains(t, b.InjectFaults(client.Faults{FailPercent: 101}), "0 to 100")
		ErrorContains(t, b.InjectFaults(client.Faults{Delay: time.Second}), "DelayPercent")
	})
}

func TestMisuseGivesAnErrorOrASafeResult(t *testing.T) {
	c := clienttest.NewClient(t)
	thirty := client.WithPolicy(client.Policy{FailurePercent: 30})
	b, err := c.Breaker("dep", thirty)
	Must(t, err)
	for _, opts := range [][]client.Option{nil, {thirty}} {
		again, _ := c.Breaker("dep", opts...)
		Equal(t, "the same breaker", again, b)
	}
	for cause, option := range map[string]client.Option{
		"another policy":      client.WithPolicy(client.Policy{}),
		"another classifier":  client.WithClassifier(func(error) client.Outcome { return client.Success }),
		"classifier is nil":   client.WithClassifier(nil),
		"option is nil":       nil,
		"failure_percent: -5": client.WithPolicy(client.Policy{FailurePercent: -5}),
		"cooldown is 30ns":    client.WithPolicy(client.Policy{Cooldown: 30}),
		"backoff: 0.5":        client.WithPolicy(client.Policy{Backoff: 0.5}),
		"window cannot be":    client.WithPolicy(client.Policy{Window: client.Off}),
	} {
		_, err := c.Breaker("dep", option)
		ErrorContains(t, err, cause)
	}
	_, err = c.Breaker("a b")
	ErrorContains(t, err, "breaker name")
	ErrorContains(t, b.Do(t.Context(), nil), "function is nil")
	ErrorContains(t, b.DoWithFallback(t.Context(), succeed, nil), "function is nil")
	ErrorContains(t, (*client.Breaker)(nil).Do(t.Context(), succeed), "breaker is nil")
	_, err = client.Call[int](t.Context(), b, nil)
	ErrorContains(t, err, "function is nil")

	Must(t, errors.Join(c.Close(), c.Close(), b.Do(t.Context(), succeed)))
	c.ForceOpen("dep")
	ErrorContains(t, b.Wait(t.Context()), "closed")
}

func TestConfigurationFromTheEnvironment(t *testing.T) {
	t.Setenv("BREAKERD_SERVER", "")
	_, err := client.New(client.Config{})
	ErrorContains(t, err, "no servers")
	_, err = client.New(client.Config{Servers: []string{"http://user:secret@127.0.0.1"}})
	Equal(t, "error", err.Error(), "breakerd: server 1: a server's URL cannot hold a user or a password; use a token")

	replica := Start(t, serverWithToken(t))
	replica.Token = "secret"
	replica.Force("dep", "open", "1h")
	t.Setenv("BREAKERD_SERVER", FreeAddr(t)+", "+replica.URL+"/")
	t.Setenv("BREAKERD_TOKEN", "secret\n")
	t.Setenv("BREAKERD_INSTANCE", "from-env")
	NewInstance(t, "", client.Policy{}).AwaitState(client.Open)
	replica.AwaitMembers("dep", 1)

	t.Setenv("BREAKERD_DISABLED", "TRUE")
	disabled := NewInstance(t, "", client.Policy{FailureCount: 1, MaxConcurrent: 1})
	for range 3 {
		Equal(t, "error", disabled.Do(t.Context(), func(context.Context) error { return disabled.Return(ErrDown) }), ErrDown)
	}
	t.Setenv("BREAKERD_DISABLED", "perhaps")
	_, err = client.New(client.Config{})
	ErrorContains(t, err, "BREAKERD_DISABLED")
}
