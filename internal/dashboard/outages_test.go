package dashboard_test

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// dependency answers one instance's nth call.
type dependency func(ctx context.Context, instance, n int) error

// keepCalling has each instance call until the test ends. It returns whether an instance's latest call was refused.
func keepCalling(t *testing.T, fleet []*Instance, answer dependency) (isRefused func(instance int) bool) {
	refused := make([]atomic.Bool, len(fleet))
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for i, instance := range fleet {
		callers.Go(func() {
			for n := 0; t.Context().Err() == nil; n++ {
				err := instance.Do(t.Context(), func(ctx context.Context) error { return answer(ctx, i, n) })
				refused[i].Store(Reason(err) != "")
				time.Sleep(25 * time.Millisecond)
			}
		})
	}
	return func(instance int) bool { return refused[instance].Load() }
}

// seesAtOnce is sees, for an element that must be whole on the first screen.
func (b tab) seesAtOnce(selector string, parts ...string) {
	b.t.Helper()
	b.sees(selector, parts...)
	b.await(`((it) => it.getBoundingClientRect().bottom <= innerHeight
		&& [...it.querySelectorAll('*')].every((part) => part.scrollHeight <= part.clientHeight + 1 || part.clientHeight === 0))(` + node(selector) + `)`)
}

func TestTheFirstScreenExplainsAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct {
		answer   dependency
		window   time.Duration
		headline string
		// row and page say what is wrong, for whom, why and what happens next.
		row, page []string
		refused   [6]bool
	}{
		"total": {
			answer:   func(context.Context, int, int) error { return ErrDown },
			headline: "dep is down",
			row:      []string{"Down Open", "of 6 instances", "Next probe in", "calls are refused"},
			page:     []string{"Every call but the probes is refused", "For whom The whole fleet", "Next probe in"},
			refused:  [6]bool{true, true, true, true, true, true},
		},
		"brown-out": {
			answer: func(_ context.Context, _, n int) error {
				if n%3 == 2 {
					return ErrDown
				}
				return nil
			},
			headline: "dep is degraded",
			row:      []string{"Degraded Closed", "calls failed in the last", "Across the fleet", "It opens at 50% failures"},
			page:     []string{"Losing calls for", "For whom Across the fleet", "% of calls lost", "It opens at 50% failures"},
		},
		"hang": {
			answer: func(ctx context.Context, _, n int) error {
				if n >= 5 {
					<-ctx.Done()
				}
				return nil
			},
			window:   20 * time.Second, // a hang shows once a tenth of the window has passed
			headline: "dep is degraded",
			row:      []string{"Degraded Closed", "Calls are not finishing", "Across the fleet", "cannot open until they end"},
			page:     []string{"Losing calls for", "For whom Across the fleet", "Why 6 calls not finishing", "hang_after"},
		},
		"two sick instances": {
			answer: func(_ context.Context, instance, _ int) error {
				if instance >= 4 {
					return ErrDown
				}
				return nil
			},
			headline: "dep is degraded",
			row:      []string{"Degraded Closed", "2 of 6 instances have stopped calling: i4 and i5", "calls failed", "the rest keep calling"},
			page:     []string{"Losing calls for", "For whom i4, i5", "2 of 6 instances", "the rest keep calling"},
			refused:  [6]bool{4: true, 5: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := startOnRedis(t)
			b := newTab(t)
			// The long times keep the outage as it is while a slow machine looks at it.
			fleet := Join(6, client.Policy{Window: cmp.Or(outage.window, 2*time.Minute), Cooldown: 10 * time.Minute}, s.Service)
			isRefused := keepCalling(t, fleet, outage.answer)
			b.do(chromedp.EmulateViewport(390, 740), chromedp.Navigate(s.URL))
			b.seesAtOnce("#headline", outage.headline)
			b.seesAtOnce("li.row", outage.row...)
			b.click("li.row a")
			b.sees("#overview", outage.page...)
			b.seesAtOnce("#overview dl")
			b.lacks("#overview", "Calls go through")
			for instance, want := range outage.refused {
				Eventually(t, "the clients do as the page says", func() bool { return isRefused(instance) == want })
			}
		})
	}
}
