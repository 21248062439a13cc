package health

import (
	"slices"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/store"
)

// Each answer has one threshold to enter it and another to leave it, so that a steady fault gives a steady answer.
// Times are milliseconds.
const (
	// Calls are being lost once a tenth of the latest are, and two more, which the odd failure on a quiet breaker never is.
	losingPercent, losingMargin = 10, 2
	latestLength, latestCalls   = 5000, 20
	// So they are once a twentieth of those of a longer time are.
	lastingPercent, lastingLength = 5, 30_000
	// They no longer are once a stretch has lost no more than healthy dependencies do.
	calmPercent           = 2
	calmLength, calmCalls = 10_000, 50
	// A stretch of lost calls goes on for as long as this share of them is lost.
	stretchPercent = 3

	// These are shares of the calls that succeed.
	downPercent, servingPercent = 5, 15
	// A caller that retries refusals can make any number of them, so only this many a second count towards down.
	mostRefusalsPerSecond = 30

	// One call that runs long may be meant to.
	fewestStuck = 2
)

// Series is what has happened to a breaker's calls, newest first.
type Series []store.Period

// tally totals some periods.
type tally struct {
	succeeded, failed, refused, atQuota int64
	// stuck is the most at once.
	stuck  int64
	length int64
}

func (t *tally) add(p *store.Period) {
	t.succeeded += p.Succeeded()
	t.failed += p.Failed()
	t.refused += p.TurnedAway()
	t.atQuota += p.AtQuota
	if p.Stuck >= fewestStuck {
		t.stuck = max(t.stuck, p.Stuck)
	}
}

// unanswered does not add stuck calls to failed ones, since many a call is both.
func (t tally) unanswered() int64 { return max(t.failed, t.stuck) }

func (t tally) lost() int64 { return t.unanswered() + t.refused }

func (t tally) calls() int64 { return t.succeeded + t.lost() }

func (t tally) lostPercent() float64 { return 100 * float64(t.lost()) / float64(max(1, t.calls())) }

func (t tally) loses(percent int64) bool { return 100*(t.lost()-losingMargin) >= percent*t.calls() }

func (t tally) perSecond(calls int64) float64 {
	return 1000 * float64(calls) / float64(max(1000, t.length))
}

func (t tally) servedPercent() float64 {
	refused := min(t.refused, mostRefusalsPerSecond*max(1000, t.length)/1000)
	return 100 * float64(t.succeeded) / float64(max(1, t.succeeded+t.unanswered()+refused))
}

// Since returns the periods that ended after a time.
func (s Series) Since(at int64) Series {
	for i := range s {
		if s[i].End <= at {
			return s[:i]
		}
	}
	return s
}

// latest totals the newest periods: those of a length of time, and more until they hold some calls or reach the longest.
// Callers that are stuck make no more calls, so then it waits for none.
func (s Series) latest(length, calls, longest int64) (t tally) {
	for i := range s {
		age := s[0].End - s[i].End
		if age >= longest || age >= length && (t.calls() >= calls || t.stuck > 0) {
			break
		}
		t.add(&s[i])
		t.length = s[0].End - s[i].Start
	}
	return t
}

func (s Series) total() tally { return s.latest(forever, 0, forever) }

const forever = 1 << 62

func (s Series) labels() (sum store.Labels) {
	for i := range s {
		sum.Add(s[i].Labels())
	}
	return sum
}

// health is the answer as of the newest period. While the latest calls lie between two thresholds it is what it
// was before, which is found by going back. acting says that a circuit is refusing calls, so that no loss is by chance.
func (s Series) health(window int64, acting bool) protocol.Health {
	if !s.isLosing(window, acting) {
		return protocol.OK
	}
	for ; len(s) > 0 && s.latest(latestLength, 0, window).servedPercent() <= servingPercent; s = s[1:] {
		if t := s.latest(latestLength, latestCalls, window); t.lost() > 0 && t.servedPercent() < downPercent {
			return protocol.Down
		}
	}
	return protocol.Degraded
}

func (s Series) isLosing(window int64, acting bool) bool {
	if acting && s.latest(calmLength, calmCalls, window).lost() > 0 {
		return true
	}
	for ; len(s) > 0; s = s[1:] {
		if t := s.latest(latestLength, 0, window); t.stuck > 0 && t.succeeded == 0 {
			return true
		}
		if t := s.latest(calmLength, calmCalls, window); t.calls() > 0 && t.lostPercent() <= calmPercent {
			return false
		}
		if s.latest(latestLength, latestCalls, forever).loses(losingPercent) || s.latest(lastingLength, latestCalls, forever).loses(lastingPercent) {
			return true
		}
	}
	return false
}

// reach goes through periods in either direction of time, and returns how many of them belong to a stretch of lost calls
// that adjoins the first. The stretch ends at its last loss before a quiet time, and takes in no odd failure beyond.
func reach(periods []store.Period, quiet int64) (n int) {
	var ahead float64
	for i := range periods {
		p, last := &periods[i], &periods[max(0, n-1)]
		if max(p.Start-last.End, last.Start-p.End) > quiet {
			break
		}
		var t tally
		t.add(p)
		ahead = max(-losingMargin, ahead+float64(t.lost())-float64(stretchPercent*t.calls())/100)
		// No refusal is by chance, and nor is the failure of a call that was stuck.
		certain := t.refused > 0 || t.failed > 0 && p.Stuck+periods[max(0, i-1)].Stuck > 0
		if certain || t.lost() > 0 && ahead > 0 {
			n, ahead = i+1, 0
		}
	}
	return n
}

// Stretch returns the periods since calls began to be lost, or none.
func (s Series) Stretch(quiet int64) Series {
	n := reach(s, quiet)
	// The first failures came at the end of a second that was otherwise healthy.
	if n > 0 && n < len(s) && s[n].Failed() > 0 && s[n-1].Start-s[n].End < latestLength {
		n++
	}
	return s[:n]
}

// UntilLastLoss returns the oldest periods, up to the last that continues a stretch of lost calls.
func (s Series) UntilLastLoss() Series {
	oldestFirst := slices.Clone(s)
	slices.Reverse(oldestFirst)
	return s[len(s)-reach(oldestFirst, forever):]
}
