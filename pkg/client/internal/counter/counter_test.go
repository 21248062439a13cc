package counter

import (
	"sync"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

func total(batches []Batch) (sum state.Counts) {
	for _, batch := range batches {
		sum.Add(batch.Counts)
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
	var sum state.Counts
	for sum.Refused < callers*calls {
		sum.Add(total(c.Collect(c.Seal(nil, 1, core.Ticket{}), 1, 0)))
	}
	calling.Wait()
	sum.Add(total(c.Collect(nil, 1, 0)))
	Equal(t, "counts", sum, state.Counts{Started: callers * calls, Successes: callers * calls, Refused: callers * calls})
	Equal(t, "groups still followed", len(c.groups), 1)
}

func TestACallThatRunsPastTheLimitFailsOnceUnderItsOwnTicket(t *testing.T) {
	var c Counter
	c.Init()
	hung, number := c.Start()
	quick, _ := c.Start()
	c.Seal(nil, 100, core.Ticket{Epoch: 1})
	quick.Succeed()
	Equal(t, "when it will have hung", c.NextHang(1000), 1100)
	Equal(t, "just before", total(c.Collect(nil, 1099, 1000)), state.Counts{Successes: 1})
	Equal(t, "at the limit", c.Collect(nil, 1100, 1000)[0], Batch{Outcomes: state.Outcomes{Counts: state.Counts{Failures: 1}, Run: 1}})
	Equal(t, "a late success is counted", hung.Succeed(), false)
	Equal(t, "it is known to have hung", hung.End(number), true)
	Equal(t, "afterwards", total(c.Collect(nil, 9000, 1000)), state.Counts{})
}

func TestYoungCallsStartedAfterEveryCallThatHasEnded(t *testing.T) {
	var c Counter
	c.Init()
	c.Start()
	group, second := c.Start()
	c.Start()
	c.Seal(nil, 100, core.Ticket{})
	later, _ := c.Start()
	c.Start()
	young := func() int64 {
		c.Collect(nil, 200, 0)
		return c.Young()
	}
	Equal(t, "before any has ended", young(), 5)
	group.End(second)
	Equal(t, "after the second", young(), 3)
	later.Succeed()
	Equal(t, "after the fourth", young(), 1)
}
