package counter

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// samplesPerCollection is roughly how many calls are timed, however many are made.
const samplesPerCollection = 32

// Latency is a histogram of successful calls. Reading the clock costs more than
// the rest of a call, so a busy breaker times only a sample.
type Latency struct {
	buckets [state.LatencyBuckets]atomic.Uint32
	// A call is timed if its hashed number has none of these bits.
	mask atomic.Uint32
}

// Weight returns how many calls the call with this number stands for, or 0 if it is not to be timed.
func (l *Latency) Weight(number int64) uint32 {
	// Hashing keeps the samples from falling in step with a periodic workload.
	const golden = 0x9E3779B97F4A7C15
	if mask := l.mask.Load(); uint32(uint64(number)*golden>>32)&mask == 0 {
		return mask + 1
	}
	return 0
}

// Observe adds a timed call.
func (l *Latency) Observe(took time.Duration, weight uint32) {
	l.buckets[state.LatencyBucket(took)].Add(weight)
}

// Tune sets the sampling for a breaker that starts so many calls between collections.
func (l *Latency) Tune(started int64) {
	l.mask.Store(1<<min(bits.Len64(uint64(started/(2*samplesPerCollection))), 20) - 1)
}

// Take empties the histogram.
func (l *Latency) Take() state.Latency {
	var latency state.Latency
	for i := range l.buckets {
		if l.buckets[i].Load() == 0 {
			continue
		}
		if latency == nil {
			latency = state.Latency{}
		}
		latency[i] = min(int64(l.buckets[i].Swap(0)), wire.MaxCount)
	}
	return latency
}
