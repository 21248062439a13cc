package state

import (
	"maps"
	"math"
	"slices"
	"time"
)

// Latency bucket i holds durations up to 125µs × 2^(i/4). The last, at about
// two minutes, takes everything longer.
const (
	LatencyBuckets = 81
	// LatencyBucketsPerDoubling makes each bucket 19% wider than the one before.
	LatencyBucketsPerDoubling = 4
	firstLatencyBound         = 125 * time.Microsecond
)

// Latency is a sparse histogram of successful calls, by bucket number.
type Latency map[int]int64

// LatencyBucket returns the bucket that holds d.
func LatencyBucket(d time.Duration) int {
	doublings := math.Log2(float64(max(d, firstLatencyBound)) / float64(firstLatencyBound))
	return min(int(math.Ceil(doublings*LatencyBucketsPerDoubling)), LatencyBuckets-1)
}

// LatencyBound returns the longest duration in a bucket.
func LatencyBound(bucket int) time.Duration {
	return time.Duration(float64(firstLatencyBound) * math.Exp2(float64(bucket)/LatencyBucketsPerDoubling))
}

// Calls is the number of calls in the histogram.
func (l Latency) Calls() int64 {
	var calls int64
	for _, n := range l {
		calls += n
	}
	return calls
}

// Quantile returns the upper bound of the bucket that holds quantile q, so it
// errs long, which is the safe side for a timeout.
func (l Latency) Quantile(q float64) time.Duration {
	rank := q * float64(l.Calls())
	for _, bucket := range slices.Sorted(maps.Keys(l)) {
		if rank -= float64(l[bucket]); rank <= 0 {
			return LatencyBound(bucket)
		}
	}
	return 0
}
