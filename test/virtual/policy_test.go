package virtual

import (
	"context"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

func TestShadowInCodeIsEachProcessesOwn(t *testing.T) {
	for name, policy := range map[string]client.Policy{"the others declare nothing": {}, "the others declare a policy": {Cooldown: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(f fleet) {
				f.Change("PATCH", "dep/policy?create=true", `{"adaptive":false}`)
				all := f.join("web", 3, policy)
				f.timeUntilOpen(10*time.Millisecond, func() { each(all, errDown) })
				canary := f.join("canary", 1, client.Policy{Shadow: true})
				permit := func(body string) bool {
					return testfleet.Do[protocol.Permit](f.Service, "POST", "/v1/breakers/dep/permits", body).Allowed
				}
				every(time.Second, 10*time.Second, func() {
					Equal(f, "the canary's calls refused", each(canary, errDown), 0)
					Equal(f, "a permit that declares shadow", permit(`{"policy":{"shadow":true}}`), true)
					Equal(f, "the others' calls refused", each(all, errDown), 3)
					Equal(f, "a permit that does not", permit(""), false)
					Equal(f, "the fleet's shadow", f.inForce(state.Shadow), 0)
				})
				f.Force("dep", "open", "1h")
				time.Sleep(10 * time.Millisecond)
				Equal(f, "the canary under an override", testfleet.Reason(canary[0].Return(nil)), client.ReasonForcedOpen)
			})
		})
	}
}

func TestAQuietProcessIsNotDisarmedWhenEveryCallerIsInShadowMode(t *testing.T) {
	onFleet(t, func(f fleet) {
		quiet := f.join("quiet", 1, client.Policy{})
		time.Sleep(2 * time.Minute)
		canaries := f.join("canary", 2, client.Policy{Shadow: true})
		f.timeUntilOpen(10*time.Millisecond, func() { each(canaries, errDown) })
		Contains(f, f.Peek("dep").Summary, "Shadow mode")
		Equal(f, "calls refused", each(quiet, nil), 1)
		time.Sleep(time.Second)
		Equal(f, "the fleet's shadow, now that a call has really been refused", f.inForce(state.Shadow), 0)
	})
}

func TestAPolicyInCodeHoldsWhileItsOwnerIsConnectedAndForAMinuteAfter(t *testing.T) {
	onFleet(t, func(f fleet) {
		owner, other := f.join("owner", 1, client.Policy{FailurePercent: 90}), f.join("other", 1, client.Policy{})
		each(owner, nil)
		expectAfter := func(wait time.Duration, want int64) {
			f.Helper()
			time.Sleep(wait)
			each(other, nil)
			time.Sleep(200 * time.Millisecond)
			Equal(f, "failure_percent", f.inForce(state.FailurePercent), want)
		}
		expectAfter(61*time.Second, 90)
		expectAfter(40*time.Minute, 90)
		Equal(f, "a conflict with a client that has no opinion", f.Peek("dep").Conflict, nil)
		owner[0].Exit()
		expectAfter(58*time.Second, 90)
		expectAfter(3*time.Second, 50)
		events := testfleet.Do[protocol.Events](f.Service, "GET", "/v1/breakers/dep/events", "").Events
		Equal(f, "the latest event", events[0].Summary, "policy from the code of other0: none")
	})
}

func TestAProcessThatMakesNoCallDoesNotChangeThePolicy(t *testing.T) {
	for name, quietFor := range map[string]time.Duration{"of a busy fleet": 0, "of a fleet between calls": time.Minute} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(f fleet) {
				all := f.join("web", 3, client.Policy{})
				slowCalls := func() {
					for _, i := range all {
						Must(f, i.Do(f.Context(), func(context.Context) error { time.Sleep(50 * time.Millisecond); return nil }))
					}
				}
				every(0, time.Second, slowCalls)
				time.Sleep(quietFor)
				job := f.join("job", 1, client.Policy{SlowCall: 20 * time.Millisecond})
				if quietFor == 0 {
					Equal(f, "slow_call while the job runs", f.inForce(state.SlowCall), 0)
				}
				job[0].Exit()
				every(0, 20*time.Second, slowCalls)
				Equal(f, "slow_call", f.inForce(state.SlowCall), 0)
			})
		})
	}
}

func TestAChangeOfThePolicyInCodeIsInTheHistoryWithItsSource(t *testing.T) {
	onFleet(t, func(f fleet) {
		each(f.join("web", 1, client.Policy{}), nil)
		time.Sleep(time.Second)
		each(f.join("owner", 1, client.Policy{Cooldown: 5 * time.Second}), nil)
		time.Sleep(time.Second)
		events := testfleet.Do[protocol.Events](f.Service, "GET", "/v1/breakers/dep/events", "").Events
		Equal(f, "events", len(events), 1)
		Equal(f, "summary", events[0].Summary, "policy from the code of owner0: cooldown=5s")
	})
}
