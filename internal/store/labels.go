package store

import (
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Labels is what scripts/lua/lib/labels.lua counts for some calls.
type Labels struct {
	Kinds    state.Kinds
	Refusals map[state.Reason]int64
	Shadowed state.Shadowed
}

// Add adds other to l.
func (l *Labels) Add(other Labels) {
	l.Kinds.Merge(other.Kinds)
	l.Shadowed.Add(other.Shadowed)
	for reason, calls := range other.Refusals {
		l.addRefusals(reason, calls)
	}
}

func (l *Labels) addRefusals(reason state.Reason, calls int64) {
	if l.Refusals == nil {
		l.Refusals = map[state.Reason]int64{}
	}
	l.Refusals[reason] += calls
}

func encodeLabels(l Labels) string {
	var text strings.Builder
	write := func(label string, count int64) {
		if count > 0 {
			text.WriteString(label + "=" + itoa(count) + ",")
		}
	}
	for _, kind := range l.Kinds.Commonest() {
		write(kind, l.Kinds[kind])
	}
	write("+refused", l.Shadowed.Refused)
	write("+successes", l.Shadowed.Successes)
	write("+failures", l.Shadowed.Failures)
	return text.String()
}

func decodeLabels(text string) (l Labels) {
	for pair := range strings.SplitSeq(text, ",") {
		switch label, count, _ := strings.Cut(pair, "="); label {
		case "+refused":
			l.Shadowed.Refused = atoi(count)
		case "+successes":
			l.Shadowed.Successes = atoi(count)
		case "+failures":
			l.Shadowed.Failures = atoi(count)
		default:
			if reason, ok := strings.CutPrefix(label, "+"); ok {
				l.addRefusals(state.Reason(reason), atoi(count))
			} else {
				l.Kinds.Add(label, atoi(count))
			}
		}
	}
	return l
}

// decodeBucketLabels returns the labels of each bucket, by its start.
func decodeBucketLabels(text string) map[int64]Labels {
	if text == "" {
		return nil
	}
	byStart := map[int64]Labels{}
	for bucket := range strings.SplitSeq(text, ";") {
		if start, labels, ok := strings.Cut(bucket, ":"); ok {
			byStart[atoi(start)] = decodeLabels(labels)
		}
	}
	return byStart
}

// WindowLabels totals the labels of the rolling window.
func (b *Breaker) WindowLabels() (sum Labels) {
	for _, bucket := range b.Window.Live(b.Now, b.Policy()[state.WindowLength]) {
		sum.Add(b.windowLabels[bucket.Start])
	}
	return sum
}
