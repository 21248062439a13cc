package store

import (
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// The timeline of scripts/lua/lib/tally.lua spans this many windows, in this many buckets.
const (
	TimelineWindows = 20
	timelineBuckets = 60
)

// windowEdit says that the window had another length until a time.
type windowEdit struct{ until, length int64 }

// decodeWindowEdits reads the field past_windows, which is newest first.
func decodeWindowEdits(text string) (edits []windowEdit) {
	for edit := range strings.SplitSeq(text, ";") {
		if until, length, ok := strings.Cut(edit, ","); ok {
			edits = append(edits, windowEdit{atoi(until), atoi(length)})
		}
	}
	return edits
}

// WindowPeriods returns the buckets of the rolling window, newest first.
func (b *Breaker) WindowPeriods() []Period {
	return b.periods(b.Window, b.windowLabels, 1, state.WindowBuckets)
}

// TimelinePeriods returns the buckets of the timeline, newest first. Unlike the
// window it has the probes, and is not emptied when the circuit closes.
func (b *Breaker) TimelinePeriods() []Period {
	return b.periods(b.Timeline, b.timelineLabels, TimelineWindows, timelineBuckets)
}

func (b *Breaker) periods(buckets state.Window, labels map[int64]Labels, windows, count int64) (periods []Period) {
	window, next := b.Policy()[state.WindowLength], b.Now
	for _, bucket := range buckets.Live(b.Now, window*windows) {
		// A bucket took counts for as long as the window of its own time allowed.
		end := bucket.Start + window*windows/count
		for _, edit := range b.windowEdits {
			if former := bucket.Start + edit.length*windows/count; next < edit.until {
				end = former
			} else if bucket.Start < edit.until { // it was the newest at the edit, and so had both lengths
				end = max(end, min(former, edit.until))
			}
		}
		periods = append(periods, Period{Start: bucket.Start, End: max(bucket.Start+1, min(end, next)), Counts: bucket.Counts, Labels: labels[bucket.Start]})
		next = bucket.Start
	}
	return periods
}
