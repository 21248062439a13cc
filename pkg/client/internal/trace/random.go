package trace

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

const (
	traceCount    = 120
	stepsPerTrace = 250
)

// object is JSON as it will be written. Inputs are made so, since the core's types cannot hold a bad view.
type object = map[string]any

// Random returns a file of random traces, with the Go core's whole decision at
// each step and its whole entry at each report. The same seed gives the same file.
func Random(seed uint64) []byte {
	var traces []object
	for i := range uint64(traceCount) {
		w := newWorld(rand.New(rand.NewPCG(seed, i)), i%3 > 0)
		if i%15 == 1 {
			w.overloadForGood()
		}
		traces = append(traces, object{"about": fmt.Sprintf("seed %d, trace %d", seed, i), "policy": w.code, "steps": w.record()})
	}
	return wire.JSON(traces)
}

// world makes up one trace. Its calls obey the latest decision, or no circuit would get far into a recovery.
type world struct {
	*rand.Rand
	adaptive bool
	code     object
	now      int64
	decision core.Decision
	// news is the percentage of steps at which the service says something, and calls is the demand at each step.
	news, calls int64
	// The dependency fails failPercent of calls, and those past its capacity.
	failPercent, capacity int64
	steady                bool
	leases                []string
	version               int64
	generation, step      int64
	lastView              object
}

func newWorld(r *rand.Rand, adaptive bool) *world {
	w := &world{Rand: r, adaptive: adaptive, now: 1 + r.Int64N(5000), version: 10}
	// The busiest make products that pass 2^53, where a float stops being exact.
	w.news, w.calls = pick[int64](w, 0, 0, 3, 10, 35), pick[int64](w, 2, 6, 20, 100, 100, 3000, 1_000_000, 7_000_000_000)
	w.code = w.policy(30)
	w.changeDependency()
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) chance(percent int64) bool { return w.Int64N(100) < percent }

// maybe sets a field some of the time.
func (w *world) maybe(percent int64, o object, field string, choices ...any) {
	if w.chance(percent) {
		o[field] = pick(w, choices...)
	}
}

func (w *world) record() (steps []object) {
	var policy state.Layer
	decode(w.code, &policy)
	player := NewPlayer(policy, w.now)
	for i := range stepsPerTrace {
		written := w.input(i)
		written["at"] = w.now
		w.maybe(50, written, "random", w.IntN(state.RandomRange))
		w.maybe(10, written, "keep", "earlier")
		if i == 0 {
			written["keep"] = "earlier"
		}
		var step Step
		decode(written, &step)
		w.decision = player.Play(step)
		written["want"] = w.decision
		if w.chance(25) {
			written["report"] = nil
			if entry, _, due := player.TakeReport(w.now); due {
				written["report"] = whole(reflect.ValueOf(entry))
			}
		}
		steps = append(steps, written)
		w.passTime()
	}
	return steps
}

func decode[T any](written object, into *T) {
	if err := json.Unmarshal(wire.JSON(written), into); err != nil {
		panic(err)
	}
}

// whole spells out the fields that the protocol leaves out when they are zero, so that a replay checks them too.
func whole(value reflect.Value) any {
	if _, custom := value.Interface().(json.Marshaler); custom || reflect.Indirect(value).Kind() != reflect.Struct {
		return value.Interface()
	}
	fields := object{}
	for field, held := range reflect.Indirect(value).Fields() {
		// The core knows nothing of these.
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" && name != "latency" && name != "lease" {
			fields[name] = whole(held)
		}
	}
	return fields
}

// passTime favours round times and the end of the decision, where an error of one would show.
func (w *world) passTime() {
	if w.steady {
		w.now += 250 + w.Int64N(500)
		return
	}
	switch {
	case w.decision.Until > w.now && w.chance(20):
		w.now = w.decision.Until - w.Int64N(2)
	case w.chance(2):
		w.now += pick[int64](w, 4000, 4001, 5000, 15_000, 30_000, 700_000)
	default:
		w.now += pick(w, 0, 1, 50, 100, 100, 200, 250, 500, 1000, w.Int64N(400))
	}
	if w.chance(3) {
		w.changeDependency()
	}
}

func (w *world) input(i int) object {
	switch offered := w.decision.Action == core.Ask || w.decision.Action == core.Probe; {
	case i == 0:
		return object{"snapshot": w.snapshot()}
	case i == 1:
		return object{"link": pick(w, core.Connected, core.CutOff)}
	case offered && w.chance(70), w.chance(1):
		w.leases = append(w.leases, fmt.Sprint("lease-", i))
		return object{"call": object{"lease": w.leases[len(w.leases)-1]}}
	case len(w.leases) > 0 && w.chance(40):
		return w.endProbe()
	case w.chance(w.news):
		return w.serviceInput()
	case w.chance(8):
		return object{}
	}
	return w.traffic()
}
