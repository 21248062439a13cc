package simulate

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
)

// Kind is a kind of incident.
type Kind string

// The kinds. docs/performance.md describes each.
const (
	Outage     Kind = "outage"
	Hang       Kind = "hang"
	Partial    Kind = "partial"
	Noise      Kind = "noise"
	Farther    Kind = "farther"
	Burst      Kind = "burst"
	Mixed      Kind = "mixed"
	SickZone   Kind = "sick-zone"
	Shed       Kind = "shed"
	Quota      Kind = "quota"
	Strict     Kind = "strict"
	Collapse   Kind = "collapse"
	Flapping   Kind = "flapping"
	Queue      Kind = "queue"
	Patient    Kind = "patient"
	Pool       Kind = "pool"
	ColdStart  Kind = "cold-start"
	Drifting   Kind = "drifting"
	SlowReturn Kind = "slow-return"
	MixedQueue Kind = "mixed-queue"
	SlowPace   Kind = "slow-pace"
)

// Kinds lists them all.
var Kinds = []Kind{
	Queue, Patient, Pool, ColdStart, Drifting, SlowReturn, MixedQueue, SlowPace,
	Shed, Quota, Flapping, Strict, Collapse, Farther, Noise, Burst, Mixed, SickZone, Outage, Hang, Partial,
}

// Queues reports whether the dependency has a fixed number of workers behind an unbounded queue.
func (k Kind) Queues() bool {
	return k == Queue || k == Patient || k == Pool || k == ColdStart || k == Drifting || k == SlowReturn || k == MixedQueue || k == SlowPace
}

// Overloads reports whether the dependency has a capacity that the fleet exceeds.
func (k Kind) Overloads() bool {
	return k.Queues() || k == Shed || k == Quota || k == Flapping || k == Strict || k == Collapse
}

// Incident is one fault, with the fleet that meets it. Its times are seconds, and its rates calls a second.
type Incident struct {
	Kind      Kind
	Seed      uint64
	Instances int
	// Attempts is how often a caller tries a call that fails. It does not repeat one that is refused.
	Attempts         int
	Demand, Capacity float64
	// Latency is the mean of a log-normal distribution, whose logarithm deviates by Spread.
	Latency, Spread, Deadline float64
	// Severity, from 0 to 1, says how slow, how noisy or how widely sick.
	Severity float64
	// Calm comes before the fault, and After follows it.
	Calm, Fault, After float64
	// Critical is the share of the calls that have that priority.
	Critical float64
	// Policy is the one in the instances' code.
	Policy client.Policy
	// Log, unless nil, is told of each attempt at a call as it ends, one at a time.
	Log func(began time.Time, err error)
}

func (in Incident) String() string {
	return fmt.Sprintf("%s %d: %d instances, %.0f calls/s on %.0f, %.0f ms (spread %.1f), deadline %.1f s, %d attempts",
		in.Kind, in.Seed, in.Instances, in.Demand, in.Capacity, 1000*in.Latency, in.Spread, in.Deadline, in.Attempts)
}

func (in Incident) random() *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(in.Kind))
	return rand.New(rand.NewPCG(in.Seed, hash.Sum64()))
}

// Draw makes an incident at random, for a fleet whose demand is within the given range.
func Draw(kind Kind, seed uint64, leastDemand, mostDemand float64) Incident {
	in := Incident{Kind: kind, Seed: seed, Calm: 15, Fault: 120, After: 20}
	r := in.random()
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	in.Instances, in.Attempts, in.Severity = int(between(3, 40)), 1+2*r.IntN(2), r.Float64()
	in.Demand, in.Latency, in.Spread = between(leastDemand, mostDemand), between(0.01, 1), between(0.2, 1)
	in.Deadline = max(0.3, in.Latency*math.Exp(3*in.Spread)*between(1.5, 5))
	in.Capacity = in.Demand * between(0.2, 0.7)
	if kind.Queues() { // a whole number of workers
		in.Capacity = float64(in.workers()) / in.Latency
		in.Demand = max(in.Demand, in.Capacity/0.7)
	}
	impatient := kind == Queue || kind == SlowReturn || kind == ColdStart && in.Severity < 0.5
	if kind.Queues() && !impatient || kind == Farther || kind == Mixed {
		in.Deadline = max(60, 10*in.Deadline)
	}
	if kind == ColdStart {
		in.Calm = 0
	}
	return in
}

func (in Incident) workers() int { return max(1, int(math.Round(in.Capacity*in.Latency))) }

// capacityAt is the capacity at a time since the fault began.
func (in Incident) capacityAt(at float64) float64 {
	switch part := at / in.Fault; in.Kind {
	case Drifting:
		return in.Capacity * (1 + 0.4*math.Sin(3*math.Pi*part))
	case Flapping:
		return in.Capacity / float64(1+int(at/15)%2)
	case SlowReturn:
		return in.Capacity + max(0, 2*part-1)*(in.Demand-in.Capacity)
	default:
		return in.Capacity
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
