package trace

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// changeDependency makes it healthy, noisy, dead or overloaded, and now and then moves the demand.
func (w *world) changeDependency() {
	w.failPercent, w.capacity = pick[int64](w, 0, 0, 0, 8, 30, 55, 80, 100, 100), math.MaxInt64
	if w.chance(35) {
		w.failPercent, w.capacity = 0, 1+w.calls/pick[int64](w, 5, 10, 40)
	}
	if w.chance(15) {
		w.calls = max(1, w.calls/pick[int64](w, 3, 30))
	}
}

// overloadForGood leaves the controller alone with one ceiling, which it must meet many times to reach its longest waits.
func (w *world) overloadForGood() {
	w.steady, w.code = true, object{"adaptive": true}
	w.news, w.calls, w.failPercent, w.capacity = 0, 3000, 0, pick[int64](w, 200, 500, 900)
}

// portion returns about part/of of n, rounded by chance.
func (w *world) portion(n, part, of int64) int64 { return (n*part + w.Int64N(of)) / of }

// traffic is the calls of one step, as the latest decision would have admitted them.
func (w *world) traffic() object {
	offered := w.calls
	if !w.steady {
		offered = 1 + w.calls/2 + w.Int64N(w.calls)
	}
	var made int64
	switch d := w.decision; {
	case d.Share > 0:
		made = w.portion(offered, d.Share, state.FullShare)
	case d.Action == core.Admit, d.Action == core.Draw, w.chance(20):
		made = offered
	}
	o := w.results(made)
	o["started"], o["refused"] = made, offered-made
	if w.chance(15) { // some calls are still running, or started earlier
		o["started"] = pick(w, 0, made+1, 3*made)
	}
	w.maybe(15, o, "young", 1, made/2)
	w.maybe(3, o, "overdue", 1, 2)
	w.maybe(3, o, "shadowed", true)
	step := object{"outcomes": o}
	w.maybe(6, step, "ticket", "earlier")
	return step
}

func (w *world) results(made int64) object {
	var ignored int64
	if w.chance(8) {
		ignored = w.Int64N(made + 1)
	}
	finished := made - ignored
	failures := w.portion(finished, w.failPercent, 100)
	if finished > w.capacity { // an overloaded dependency serves fewer than it could
		failures = finished - w.capacity/2
	}
	o := object{"successes": finished - failures, "failures": failures, "ignored": ignored, "failure_run": failures}
	if failures < finished {
		o["failure_run"] = min(failures, pick[int64](w, 0, 0, 1, 2, 12))
	}
	w.maybe(8, o, "slow", w.Int64N(finished+1))
	if failures > 0 {
		w.maybe(6, o, "retry_after_ms", 50, 2000, 45_000, 600_000)
		w.maybe(80, o, "kind", "timeout", "other", "not a kind", "constructor", fmt.Sprint("http_", 500+w.IntN(30)))
	}
	return o
}

// endProbe answers a request for a probe, or gives a probe's result.
func (w *world) endProbe() object {
	if w.news > 0 && w.decision.State == state.HalfOpen && !w.decision.Local && w.chance(60) {
		return w.answer()
	}
	i := w.IntN(len(w.leases))
	o := object{"lease": w.leases[i]}
	w.leases = slices.Delete(w.leases, i, i+1)
	if w.chance(20) {
		o["leased"], o["lease"] = true, pick(w, o["lease"], "")
	}
	maps.Copy(o, w.results(1))
	return object{"outcomes": o}
}
