package counter

import (
	"sync"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

func total(batches ...core.Outcomes) (sum core.Outcomes) {
	for _, o := range batches {
		sum.Started += o.Started
		sum.Successes += o.Successes
		sum.Failures += o.Failures
		sum.BecameStuck += o.BecameStuck
	}
	return sum
}

func TestEveryCallIsCountedOnceWhileGroupsAreSealed(t *testing.T) {
	const callers, calls = 4, 20_000
	var c Counter
	c.Init()
	var calling sync.WaitGroup
	for range callers {
		calling.Go(func() {
			for range calls {
				group, _ := c.Start()
				group.Succeed()
				c.Refuse(1)
			}
		})
	}
	var sum core.Outcomes
	for refused := int64(0); refused < callers*calls; refused += c.TakeRefusals(1) {
		sum = total(c.Collect(c.Seal([]core.Outcomes{sum}, 1, core.Ticket{}), 1, &core.Limits{})...)
	}
	calling.Wait()
	Equal(t, "counts", total(c.Collect([]core.Outcomes{sum}, 1, &core.Limits{})...), core.Outcomes{Started: callers * calls, Successes: callers * calls})
	Equal(t, "groups still followed", len(c.groups), 1)
}

func TestALongCallBecomesStuckAndThenFailsOnceUnderItsOwnTicket(t *testing.T) {
	limits := &core.Limits{Stuck: 500, Timeout: 1000}
	var c Counter
	c.Init()
	long, number := c.Start()
	quick, _ := c.Start()
	c.Seal(nil, 100, core.Ticket{Epoch: 1})
	quick.Succeed()
	Equal(t, "when it will be stuck", c.NextOverdue(limits), 600)
	Equal(t, "just before", total(c.Collect(nil, 599, limits)...), core.Outcomes{Successes: 1})
	Equal(t, "then", c.Collect(nil, 600, limits)[0], core.Outcomes{BecameStuck: 1, BeganBy: 100})
	Equal(t, "when it will fail", c.NextOverdue(limits), 1100)
	Equal(t, "at the limit", c.Collect(nil, 1100, limits)[0], core.Outcomes{Failures: 1})
	Equal(t, "groups still followed", len(c.groups), 1)
	Equal(t, "running", c.Running(), core.Running{All: 1, Stuck: 1})
	Equal(t, "a late success is counted", long.Succeed(), false)
	c.End(long, number)
	Equal(t, "afterwards", len(c.Collect(nil, 9000, limits)), 0)
	Equal(t, "running afterwards", c.Running(), core.Running{})
}

func TestCallsHaveJustStartedUntilALaterOneEnds(t *testing.T) {
	var c Counter
	c.Init()
	c.Start()
	group, second := c.Start()
	c.Start()
	c.Seal(nil, 100, core.Ticket{})
	later, _ := c.Start()
	c.Start()
	running := func() core.Running {
		c.Collect(nil, 200, &core.Limits{})
		return c.Running()
	}
	Equal(t, "before any has ended", running(), core.Running{All: 5, JustStarted: 5})
	c.End(group, second)
	Equal(t, "after the second", running(), core.Running{All: 4, JustStarted: 3})
	later.Succeed()
	Equal(t, "after the fourth", running(), core.Running{All: 3, JustStarted: 1})
}
