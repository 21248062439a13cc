package store

import (
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// SeriesMemory is how far back, in milliseconds, a breaker's series is complete.
const SeriesMemory = 10 * 60 * 1000

// Period is one step of the series that scripts/lua/lib/series.lua keeps. It has the probes and the late calls.
type Period struct {
	Start, End                   int64
	Successes, Failures, Refused int64
	// AtQuota and Shadowed.Refused are among the Refused.
	AtQuota  int64
	Shadowed state.Shadowed
	// Stuck is the most calls that were stuck at once.
	Stuck int64

	labels string
}

// Series returns what has happened to the breaker's calls, newest first. It has no period in which nothing happened.
func (b *Breaker) Series() []Period {
	periods := make([]Period, 0, strings.Count(b.series, ";")+strings.Count(b.olderSeries, ";"))
	next := b.Now
	for _, field := range [...]string{b.series, b.olderSeries} {
		for text := range strings.SplitSeq(field, ";") {
			if text != "" {
				p := decodePeriod(text)
				p.End, next = max(p.Start, min(p.End, next)), p.Start
				periods = append(periods, p)
			}
		}
	}
	return periods
}

// decodePeriod allocates nothing, since a list reads every period of every breaker.
func decodePeriod(text string) (p Period) {
	var digits string
	for _, number := range [...]*int64{&p.Start, &p.End, &p.Successes, &p.Failures, &p.Refused, &p.Stuck} {
		digits, text, _ = strings.Cut(text, ",")
		*number = atoi(digits)
	}
	p.End, p.labels = p.Start+p.End, text
	count := func(label string) int64 {
		if _, rest, found := strings.Cut(text, label); found {
			digits, _, _ = strings.Cut(rest, ",")
			return atoi(digits)
		}
		return 0
	}
	if strings.Contains(text, "+") {
		p.AtQuota = count("+" + string(state.RefusedQuota) + "=")
		p.Shadowed = state.Shadowed{Refused: count("+refused="), Successes: count("+successes="), Failures: count("+failures=")}
	}
	return p
}

// Labels returns the period's kinds of failure and reasons for refusal.
func (p *Period) Labels() Labels { return decodeLabels(p.labels) }

// Succeeded counts the calls that succeeded, whether or not the breaker would have made them.
func (p *Period) Succeeded() int64 { return p.Successes + p.Shadowed.Successes }

// Failed counts the calls that failed, whether or not the breaker would have made them.
func (p *Period) Failed() int64 { return p.Failures + p.Shadowed.Failures }

// TurnedAway counts the calls that were really refused, other than by a rate_limit, which is no fault.
func (p *Period) TurnedAway() int64 { return max(0, p.Refused-max(p.Shadowed.Refused, p.AtQuota)) }
