package state

import "slices"

// WindowBuckets is how many buckets a rolling window is cut into.
const WindowBuckets = 10

// Counts tallies calls. Slow calls are also successes or failures.
type Counts struct {
	Successes int64 `json:"successes"`
	Failures  int64 `json:"failures"`
	Slow      int64 `json:"slow"`
	Started   int64 `json:"started"`
	Ignored   int64 `json:"ignored"`
	Refused   int64 `json:"refused"`
	Stale     int64 `json:"stale"`
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Successes += other.Successes
	c.Failures += other.Failures
	c.Slow += other.Slow
	c.Started += other.Started
	c.Ignored += other.Ignored
	c.Refused += other.Refused
	c.Stale += other.Stale
}

// Finished is the number of calls that gave a verdict.
func (c Counts) Finished() int64 { return c.Successes + c.Failures }

// Volume is what rates divide by. Calls still running count, or quick failures
// among slow healthy calls would make an empty window look like an outage.
func (c Counts) Volume() int64 { return max(c.Finished(), c.Started-c.Ignored) }

// WithoutYoung leaves out the young calls: those still running that started after
// every call that has finished. They have had no chance to fail, so they must not hold back a rate.
func (c Counts) WithoutYoung(young int64) Counts {
	c.Started -= young
	return c
}

// Percent is part as a share of the volume.
func (c Counts) Percent(part int64) float64 { return 100 * float64(part) / float64(max(1, c.Volume())) }

// AsStale returns the counts as they stand once their generation has ended.
func (c Counts) AsStale() Counts {
	return Counts{Refused: c.Refused, Stale: c.Stale + c.Finished() + c.Ignored}
}

func (c Counts) reaches(part, percent int64) bool {
	return percent > 0 && part > 0 && part*100 >= percent*c.Volume()
}

// Bucket holds the counts that arrived from Start until the next bucket.
type Bucket struct {
	Start int64
	Counts
}

// Window is a rolling window, newest bucket first.
type Window []Bucket

// Add counts calls at now, in a window of the given length.
func (w *Window) Add(now, length int64, counts Counts) {
	if counts == (Counts{}) {
		return
	}
	if len(*w) > 0 && now < (*w)[0].Start+length/WindowBuckets {
		(*w)[0].Add(counts)
		return
	}
	*w = slices.Insert(w.Live(now, length), 0, Bucket{now, counts})
}

// Live returns the buckets that began within length of now.
func (w Window) Live(now, length int64) Window {
	for i, bucket := range w {
		if bucket.Start <= now-length {
			return w[:i]
		}
	}
	return w
}

// Sum totals the live buckets.
func (w Window) Sum(now, length int64) Counts {
	var sum Counts
	for _, bucket := range w.Live(now, length) {
		sum.Add(bucket.Counts)
	}
	return sum
}
