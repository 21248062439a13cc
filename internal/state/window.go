package state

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

// Percent is part as a share of the volume.
func (c Counts) Percent(part int64) float64 { return 100 * float64(part) / float64(max(1, c.Volume())) }

// Bucket holds the counts that arrived from Start until the next bucket.
type Bucket struct {
	Start int64
	Counts
}

// Window is a rolling window, newest bucket first.
type Window []Bucket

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
