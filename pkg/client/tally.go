package client

import (
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

const (
	stripeBits = 6
	// A breaker that takes this many calls between collections gets a stripe per goroutine.
	busyCalls = 512
	// samplesPerCollection is roughly how many calls are timed, however many are made.
	samplesPerCollection = 32
	golden               = 0x9E3779B97F4A7C15
)

// stripe is one cache line of counters, which only ever grow.
type stripe struct {
	started, succeeded atomic.Uint64
	refused            [len(reasons)]atomic.Uint64
}

// tally counts the outcomes that need no decision, without a lock.
type tally struct {
	wide atomic.Pointer[[1 << stripeBits]stripe]
	// A call is timed if its hashed number has none of these bits.
	sampleMask atomic.Uint32
	latency    [state.LatencyBuckets]atomic.Uint32
	narrow     stripe
}

// stripe picks counters by the address of something on the caller's stack,
// which differs between goroutines and costs nothing to get.
func (t *tally) stripe(onStack *call) *stripe {
	wide := t.wide.Load()
	if wide == nil {
		return &t.narrow
	}
	return &wide[uint64(uintptr(unsafe.Pointer(onStack))>>11)*golden>>(64-stripeBits)]
}

// start counts a call. If it is to be timed, it returns how many calls the sample stands for.
func (t *tally) start(s *stripe) (weight uint32) {
	// Hashing keeps the samples from falling in step with a periodic workload.
	if mask := t.sampleMask.Load(); uint32(s.started.Add(1)*golden>>32)&mask == 0 {
		return mask + 1
	}
	return 0
}

func (t *tally) observe(took time.Duration, weight uint32) {
	t.latency[state.LatencyBucket(took)].Add(weight)
}

// totals is the sum of the stripes.
type totals struct {
	started, succeeded uint64
	refused            [len(reasons)]uint64
}

func (t *tally) sum() totals {
	var sum totals
	sum.add(&t.narrow)
	if wide := t.wide.Load(); wide != nil {
		for i := range wide {
			sum.add(&wide[i])
		}
	}
	return sum
}

func (t *totals) add(s *stripe) {
	t.started += s.started.Load()
	t.succeeded += s.succeeded.Load()
	for i := range s.refused {
		t.refused[i] += s.refused[i].Load()
	}
}

func (t *totals) since(before totals) state.Counts {
	counts := state.Counts{Started: int64(t.started - before.started), Successes: int64(t.succeeded - before.succeeded)}
	for i := range t.refused {
		counts.Refused += int64(t.refused[i] - before.refused[i])
	}
	return counts
}

// tune adapts to the calls counted since the last collection.
func (t *tally) tune(recent state.Counts) {
	if recent.Started+recent.Refused >= busyCalls && t.wide.Load() == nil {
		t.wide.Store(new([1 << stripeBits]stripe))
	}
	t.sampleMask.Store(1<<min(bits.Len64(uint64(recent.Started/(2*samplesPerCollection))), 20) - 1)
}

func (t *tally) takeLatency() state.Latency {
	var latency state.Latency
	for i := range t.latency {
		if t.latency[i].Load() == 0 {
			continue
		}
		if latency == nil {
			latency = state.Latency{}
		}
		latency[i] = min(int64(t.latency[i].Swap(0)), protocol.MaxCount)
	}
	return latency
}
