package simulate

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/breakerd/breakerd/internal/testfleet"
)

// refusal is a quick answer from a dependency that will not take a call.
type refusal string

func (r refusal) Error() string       { return string(r) }
func (r refusal) FailureKind() string { return string(r) }

const (
	errUnavailable refusal = "http_503"
	errThrottled   refusal = "http_429"

	refusalTakes = 0.002
	// healthyFailures is the share of calls that fail at any time.
	healthyFailures = 0.005
)

// faulty is the dependency of an [Incident]. It must be called in order of time.
type faulty struct {
	Incident
	random *rand.Rand
	// freeAt is when each worker has done all that is queued for it, whether or not the callers are still there.
	freeAt []float64
	// load is the calls of about the last second, tokens what a limiter has left, and seen the times of the last second's calls.
	load, tokens, at float64
	seen             []float64
}

// healthyTime draws the time that a call takes with no load.
func (f *faulty) healthyTime() float64 {
	takes := f.Latency * math.Exp(f.random.NormFloat64()*f.Spread-f.Spread*f.Spread/2)
	if f.Kind != Mixed && f.Kind != MixedQueue {
		return takes
	} else if f.random.IntN(10) == 0 {
		return takes * 8.2
	}
	return takes * 0.2
}

func (f *faulty) isSick(instance int) bool {
	return f.Kind == SickZone && instance < max(1, int((0.1+0.6*f.Severity)*float64(f.Instances)))
}

// answer returns how long a call takes and how it ends, at a time since the fault began.
func (f *faulty) answer(at float64, instance int) (takes float64, err error) {
	capacity := f.capacityAt(at)
	f.load, f.tokens, f.at = f.load*math.Exp(f.at-at)+1, min(max(2, capacity/4), f.tokens+(at-f.at)*capacity), at
	takes, failing := f.healthyTime(), healthyFailures
	switch {
	case at < 0 || at >= f.Fault:
	case f.Kind.Queues():
		worker := slices.Index(f.freeAt, slices.Min(f.freeAt))
		f.freeAt[worker] = max(f.freeAt[worker], at) + takes*f.Capacity/capacity
		takes = f.freeAt[worker] - at
	case f.Kind == Outage, f.isSick(instance):
		return refusalTakes, errUnavailable
	case f.Kind == Hang:
		takes = math.Inf(1)
	case f.Kind == Partial:
		failing = 0.7 + 0.25*f.Severity
	case f.Kind == Noise:
		failing = 0.05 + 0.25*f.Severity
	case f.Kind == Farther && f.Seed%2 == 0:
		takes += f.Latency * (1 + 8*f.Severity)
	case f.Kind == Farther:
		takes *= 2 + 8*f.Severity
	case f.Kind == Collapse:
		fits := capacity / f.load
		failing = 1 - fits*fits*fits
	case f.Kind == Strict:
		for f.seen = append(f.seen, at); f.seen[0] < at-1; {
			f.seen = f.seen[1:]
		}
		if float64(len(f.seen)) > capacity {
			return refusalTakes, errThrottled
		}
	case f.Kind.Overloads() && f.tokens >= 1:
		f.tokens--
	case f.Kind == Quota:
		return refusalTakes, errThrottled
	case f.Kind.Overloads():
		return refusalTakes, errUnavailable
	}
	if f.random.Float64() < failing {
		return takes, testfleet.ErrDown
	}
	return takes, nil
}
