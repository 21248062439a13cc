package client

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

// ErrInjected is the error of a call that [Faults] made fail. The call was not made.
var ErrInjected = errors.New("breakerd: injected failure")

// Faults rehearses an outage in staging. Injected failures and delays count
// like real ones, so they can open the circuit for the whole fleet.
type Faults struct {
	// FailPercent of admitted calls return [ErrInjected].
	FailPercent int
	// DelayPercent of them first wait for Delay, or until their deadline.
	DelayPercent int
	Delay        time.Duration
}

// InjectFaults applies faults to this process's calls; the zero value ends
// that. Nothing else can switch them on: no variable, route or policy.
func (b *Breaker) InjectFaults(faults Faults) error {
	if min(faults.FailPercent, faults.DelayPercent) < 0 || max(faults.FailPercent, faults.DelayPercent) > 100 {
		return fmt.Errorf("breakerd: FailPercent and DelayPercent take 0 to 100, not %d and %d", faults.FailPercent, faults.DelayPercent)
	}
	if faults.Delay < 0 || (faults.Delay > 0) != (faults.DelayPercent > 0) {
		return errors.New("breakerd: a delay needs both DelayPercent and a positive Delay")
	}
	b.update(func(int64) { b.faults = faults })
	b.client.events.Log(slog.LevelWarn, "fault injection changed", slog.String("breaker", b.name),
		slog.Int("fail_percent", faults.FailPercent), slog.Int("delay_percent", faults.DelayPercent), slog.Duration("delay", faults.Delay))
	return nil
}

// injectFaults ends the call if it returns an error.
func (c *call) injectFaults() (err error) {
	faults := c.gate.faults
	if rand.IntN(100) < faults.DelayPercent && !link.Sleep(c.ctx, faults.Delay) {
		err = c.ctx.Err()
	} else if rand.IntN(100) < faults.FailPercent {
		err = ErrInjected
	}
	if err != nil {
		c.conclude(verdict{outcome: c.classify(err, nil), kind: c.kindOf(err, "")})
		c.release()
	}
	return err
}
