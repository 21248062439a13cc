package experiment

import (
	"fmt"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
)

type fleet struct {
	instances int
	// rate is each instance's calls a second, at random moments.
	rate float64
}

func (f fleet) String() string  { return fmt.Sprintf("%dx%g", f.instances, f.rate) }
func (f fleet) demand() float64 { return float64(f.instances) * f.rate }

var fleets = []fleet{{10, 0.1}, {10, 1}, {10, 100}, {100, 0.1}, {100, 1}, {100, 100}, {1000, 0.1}, {1000, 1}, {1000, 100}}

// incident is a fault. Outside it, 1% of calls fail.
type incident struct {
	name   string
	length time.Duration
	// serve returns the dependency as it is during the incident.
	serve func(fleet) func(simulate.Call) simulate.Fate
	// sick says which instances the fault is confined to, if it is.
	sick func(f fleet, instance int) bool
	// unit says what figure measures.
	unit   string
	figure func(*tally) float64
	// fleets replaces the usual nine.
	fleets []fleet
}

func failing(share float64) func(fleet) func(simulate.Call) simulate.Fate {
	return always(func(call simulate.Call) simulate.Fate { return simulate.Failing(call, share) })
}

func always(serve func(simulate.Call) simulate.Fate) func(fleet) func(simulate.Call) simulate.Fate {
	return func(fleet) func(simulate.Call) simulate.Fate { return serve }
}

// capacity is the share of the demand that an overloaded dependency can serve.
const capacity = 0.3

func overloaded(model func(float64) func(simulate.Call) simulate.Fate) func(fleet) func(simulate.Call) simulate.Fate {
	return func(f fleet) func(simulate.Call) simulate.Fate { return model(capacity * f.demand()) }
}

const (
	harmUnit    = "harm"
	refusedUnit = "calls refused"
	servedUnit  = "% of capacity served"
)

func harm(t *tally) float64 { return t.failed + t.refusedAfter }
func served(t *tally) float64 {
	return 100 * t.succeeded / (capacity * t.demand() * t.length.Seconds())
}

var incidents = []incident{
	{name: "total", length: 2 * time.Minute, serve: failing(1), unit: harmUnit, figure: harm},
	{name: "hang", length: 2 * time.Minute, unit: harmUnit, figure: harm,
		serve: always(func(simulate.Call) simulate.Fate { return simulate.TimingOut(3 * time.Second) })},
	{name: "partial", length: 2 * time.Minute, serve: failing(0.7), unit: harmUnit, figure: harm},
	{name: "blip", length: 3 * time.Second, serve: failing(1), unit: harmUnit, figure: harm},
	{name: "noise", length: 2 * time.Minute, serve: failing(0.3), unit: refusedUnit,
		figure: func(t *tally) float64 { return t.refused + t.refusedAfter }},
	{name: "shedding", length: time.Minute, serve: overloaded(simulate.Shedding), unit: servedUnit, figure: served},
	{name: "collapse", length: time.Minute, serve: overloaded(simulate.Collapsing), unit: servedUnit, figure: served},
	{name: "one sick", length: time.Minute, serve: failing(1), unit: harmUnit, figure: harm,
		sick: func(_ fleet, instance int) bool { return instance == 0 }},
	{name: "most sick", length: time.Minute, serve: failing(1), unit: "% of healthy instances' calls admitted",
		sick:   func(f fleet, instance int) bool { return 3*instance < 2*f.instances },
		figure: func(t *tally) float64 { return 100 * t.sparedAdmitted / max(1, t.sparedAdmitted+t.sparedRefused) }},
	{name: "endless hang", length: 20 * time.Second, unit: "seconds of traffic piled up", fleets: []fleet{{10, 20}, {200, 1}},
		serve:  always(func(simulate.Call) simulate.Fate { return simulate.TimingOut(time.Hour) }),
		figure: func(t *tally) float64 { return t.failed / t.demand() }},
}

// tally is what one incident cost. failed and succeeded count the calls that met the fault. The spared instances are those that it left alone.
type tally struct {
	fleet
	length                        time.Duration
	failed, succeeded             float64
	refused, refusedAfter         float64
	sparedAdmitted, sparedRefused float64
}

// trial is one contender through one incident. The seed fixes every call and its luck.
type trial struct {
	fleet
	incident
	guards []simulate.Guard
	seed   uint64
	// warmUp is the healthy traffic that comes first. The trial ends when nothing has been refused for calm.
	warmUp, calm time.Duration
}

func (tr *trial) run() tally {
	t, faulty := tally{fleet: tr.fleet, length: tr.length}, tr.serve(tr.fleet)
	during := func(call simulate.Call) bool { return call.At >= 0 && call.At < tr.length }
	spared := func(call simulate.Call) bool { return tr.sick != nil && !tr.sick(tr.fleet, call.Instance) }
	lastRefusal := tr.length
	traffic := simulate.Traffic{
		Guards: tr.guards, Seed: tr.seed, Rate: func(time.Duration) float64 { return tr.rate },
		Serve: func(call simulate.Call) simulate.Fate {
			if during(call) && spared(call) {
				t.sparedAdmitted++
			}
			if !during(call) || spared(call) {
				return simulate.Failing(call, simulate.Background)
			}
			fate := faulty(call)
			if fate.Err != nil {
				t.failed++
			} else {
				t.succeeded++
			}
			return fate
		},
		Refused: func(call simulate.Call) {
			switch lastRefusal = max(lastRefusal, call.At); {
			case call.At >= tr.length:
				t.refusedAfter++
			case spared(call):
				t.sparedRefused++
			default:
				t.refused++
			}
		},
	}
	traffic.Run(-tr.warmUp, func(at time.Duration) bool { return at > lastRefusal+tr.calm || at > tr.length+10*time.Minute })
	return t
}
