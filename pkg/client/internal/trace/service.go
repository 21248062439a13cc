package trace

import (
	"fmt"
	"maps"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

var fieldValues = [state.NumFields][]any{
	state.WindowLength:        {"15ms", "2s", "2.5s", "10s", "1m30s", "24h"},
	state.FailurePercent:      {0, 5, 25, 33, 75, 100},
	state.MinCalls:            {0, 1, 5, 100},
	state.FailureCount:        {0, 3, 50},
	state.ConsecutiveFailures: {0, 2, 15},
	state.ConsecutiveFor:      {"0s", "500ms", "2s"},
	state.SlowCall:            {"0s", "250ms"},
	state.SlowPercent:         {0, 10, 75},
	state.QuorumPercent:       {0, 80},
	state.Cooldown:            {"1ms", "300ms", "1.001s", "5s", "1h"},
	state.JitterPercent:       {0, 33, 100},
	state.Backoff:             {0, 1.15, 3},
	state.MaxCooldown:         {"0s", "2s", "10m"},
	state.Probes:              {1, 2, 3},
	state.ProbeSuccesses:      {1, 2, 3},
	state.ProbeLease:          {"1ms", "400ms"},
	state.Ramp:                {"0s", "5ms", "3s"},
	state.CallTimeout:         {"0s", "750ms", "1m"},
	state.MaxConcurrent:       {0, 8},
	state.Shadow:              {false, false, true},
	state.Adaptive:            {false, true},
	state.HangAfter:           {"0s", "200ms", "4s"},
}

// policy sets about percent of the fields. It seldom leaves the trace's mode.
func (w *world) policy(percent int64) object {
	layer := object{}
	for f := range state.NumFields {
		w.maybe(percent, layer, f.String(), fieldValues[f]...)
	}
	if w.chance(95) {
		if delete(layer, "adaptive"); w.adaptive {
			layer["adaptive"] = true
		}
	}
	return layer
}

func (w *world) serviceInput() object {
	switch n := w.IntN(20); {
	case n < 4:
		return object{"link": pick(w, core.Connected, core.Connected, core.CutOff)}
	case n < 6:
		return object{"snapshot": w.snapshot()}
	case n < 10:
		return object{"delivery": pick(w, core.Taken, core.Taken, core.Rejected, core.Lost)}
	case n < 11:
		return object{"renew": true}
	case n < 12:
		return w.answer()
	}
	in := object{"view": w.view()}
	w.maybe(30, in, "sent_at", w.sentAt())
	return object{"view": in}
}

func (w *world) sentAt() int64 { return max(1, w.now-pick[int64](w, 0, 1, 100, 3000)) }

func (w *world) snapshot() object {
	in := object{"protocol": pick(w, 1, 2, 2, 2), "rejoin": w.chance(50)}
	w.maybe(25, in, "file", w.policy(10))
	if w.news > 0 && w.chance(30) {
		in["standing"] = []object{w.standing(), w.standing()}[:1+w.IntN(2)]
	}
	if w.news > 0 && w.chance(50) {
		in["view"], in["age_ms"] = w.view(), w.now-w.sentAt()
	}
	return in
}

func (w *world) standing() object {
	from := w.now + pick[int64](w, 0, 0, 100, 1000)
	return object{"state": pick(w, state.Closed, state.Open), "from": from, "until": pick(w, 0, from+1, from+500, from+3000)}
}

func (w *world) answer() object {
	in := object{"sent_at": w.sentAt()}
	permit := object{"probe": w.chance(50), "retry_after_ms": pick(w, 0, 100, 1500)}
	w.maybe(90, permit, "view", w.view())
	w.maybe(80, in, "permit", permit)
	return object{"answer": in}
}

// view is the last one again with small changes, or the start of a new generation.
func (w *world) view() object {
	if w.lastView == nil || w.chance(50) {
		w.lastView = w.newGeneration()
	}
	view := maps.Clone(w.lastView)
	w.version += pick[int64](w, 1, 1, 1, 1, 1, 0, -1)
	view["name"], view["version"] = Name, w.version
	if _, shared := view["share_ppm"]; shared {
		w.step += w.Int64N(2)
		view["step"] = w.step
		w.maybe(30, view, "prompt", true)
		w.maybe(15, view, "pause_ms", 300, 4000)
	}
	w.maybe(5, view, "generation", "", "generation-other")
	w.maybe(20, view, "declared", w.policy(15), object{"shadow": true})
	w.maybe(15, view, "live", w.policy(10), object{"a_later_field": 1})
	w.maybe(30, view, "hang_after_ms", 1000, 2500, 400_000)
	w.maybe(30, view, "usual_ms", 40, 900)
	w.maybe(5, view, "a_later_field", "anything")
	if w.chance(5) {
		maps.Copy(view, pick(w,
			object{"state": "melting"}, object{"left_ms": -1}, object{"share_ppm": state.FullShare + 1}, object{"version": "new"},
			object{"ramp_ms": 10, "ramp_left_ms": 11}, object{"live": object{"probes": 101}}, object{"down_ms": 4e12}, object{"forced": 1},
		))
	}
	return view
}

func (w *world) newGeneration() object {
	left := pick(w, 1, 400, 3000)
	view := pick(w,
		object{"state": state.Closed},
		object{"state": state.Closed},
		object{"state": state.Closed, "ramp_ms": pick(w, 3000, 20_000), "ramp_left_ms": left},
		object{"state": state.Open, "left_ms": left},
		object{"state": state.HalfOpen, "probe_in_ms": pick(w, 0, 0, left)},
		object{"state": pick(w, state.Closed, state.Open), "forced": true, "left_ms": left, "standing": w.chance(50)},
		object{"state": pick(w, state.Closed, state.Open), "forced": true, "forever": true, "standing": w.chance(50)},
	)
	if w.adaptive && w.chance(50) || w.chance(5) {
		view = object{"state": pick(w, state.Open, state.HalfOpen), "share_ppm": pick(w, 1, 900, 50_000, 333_333, state.FullShare)}
		view["down_ms"], view["left_ms"] = pick(w, 0, 2000, 900_000), left
	}
	w.generation++
	view["generation"] = fmt.Sprint("generation", w.generation)
	return view
}
