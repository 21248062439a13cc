package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// askTogether has so many new members each ask for one permit. It returns how many got one, and how many of those must report at once.
func (w *world) askTogether(members int, pace time.Duration) (served, prompt int) {
	var asks []state.Report
	for range members {
		w.sequence++
		ask := from(fmt.Sprint("client", w.sequence), about("dep"))
		ask.Sequence, ask.Wants = 1, []state.Want{{Priority: state.Normal, Costs: []int64{1}}}
		asks = append(asks, ask)
	}
	for _, result := range w.Report(w.ctx, asks, pace) {
		if Must(w, result.Err); result.Grant.Permits[0].Count > 0 {
			served++
			if result.Grant.Prompt {
				prompt++
			}
		}
	}
	return served, prompt
}

// busyOutage opens an adaptive breaker that had 50,000 calls a second.
func (w *world) busyOutage() {
	w.file(`{}`)
	for range 4 {
		healthy := from("busy-client", calls("busy", 50_000, 0))
		healthy.Started = 50_000
		w.send(healthy)
		w.pass(time.Second)
	}
	w.send(from("busy-client", calls("busy", 0, 50_000)))
	w.expect(state.Open)
}

func TestAtASlowPaceASampleOfAReturnIsReportedAtOnce(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.busyOutage()
		w.send(from("busy-client", calls("busy", 3, 0)))
		w.expect(state.HalfOpen)
		w.pass(time.Second)
		Equal(w, "served and prompt, at the usual pace", fmt.Sprint(w.askTogether(100, wire.MinPace)), "100 0")
		served, prompt := w.askTogether(100, wire.MaxPace)
		Equal(w, "some tens of those served are prompt", served == 100 && prompt >= 30 && prompt <= 50, true)
	})
}

func TestATrickleWithAskersEnoughCallsNoLineBack(t *testing.T) {
	onBothServers(t, func(w *world) {
		w.busyOutage()
		w.askTogether(300, wire.MinPace)
		w.pass(200 * time.Millisecond)
		before := w.send(from("busy-client", calls("busy", 1, 0))).Version
		w.askTogether(1, wire.MinPace)
		Equal(w, "version, after a success has raised the trickle", w.expect(state.Open).Version, before)
	})
}
