// Package incidents judges the controller on incidents that are drawn at random, through the
// real client and the real scripts. docs/performance.md gives the method and the results.
package incidents

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
	. "github.com/breakerd/breakerd/internal/testenv"
)

var (
	count       = flag.Uint64("incidents", 0, "how many incidents of each kind to run")
	first       = flag.Uint64("first", 1000, "the first seed; those under 1000 are for tuning")
	kinds       = flag.String("kinds", "", "run only the kinds that match this")
	leastDemand = flag.Float64("least", 20, "the least demand, in calls a second")
	mostDemand  = flag.Float64("most", 300, "the most demand")
	critical    = flag.Float64("critical", 0, "the share of the calls that are critical")
	fault       = flag.Float64("fault", 60, "how long each fault lasts, in seconds")
	each        = flag.Bool("each", false, "print each incident's score")
	traced      = flag.Bool("trace", false, "print the fleet's limit as it changes")
)

func TestRandomIncidents(t *testing.T) {
	if *count == 0 {
		t.Skip("skipped: give -incidents the number to run of each kind")
	}
	redis := StartRedis(t)
	fmt.Println("| Median; worst tenth | Served | Failed, of those sent | Sent, of those offered | p50, to healthy | Lost after, s | Critical served |")
	for _, kind := range simulate.Kinds {
		if !regexp.MustCompile(*kinds).MatchString(string(kind)) {
			continue
		}
		var scores []simulate.Score
		for seed := *first; seed < *first+*count; seed++ {
			in := simulate.Draw(kind, seed, *leastDemand, *mostDemand)
			in.Critical, in.Fault = *critical, *fault
			simulate.OnVirtualClock(t, func(t *testing.T) { scores = append(scores, run(t, redis, in)) })
			if *each {
				fmt.Printf("%s: %+.2f\n", in, scores[len(scores)-1])
			}
		}
		printRow(kind, scores)
	}
}

func run(t *testing.T, redis *Redis, in simulate.Incident) simulate.Score {
	fleet := simulate.Start(t, redis.URL())
	defer fleet.Stop()
	ctx, endTrace := context.WithCancel(t.Context())
	var tracing sync.WaitGroup
	defer tracing.Wait()
	defer endTrace()
	if *traced {
		tracing.Go(func() { trace(ctx, fleet, in.Calm) })
	}
	return fleet.Meet(in)
}

// trace prints the seconds since the fault began and the limit, whenever that changes.
func trace(ctx context.Context, fleet *simulate.Fleet, calm float64) {
	defer fmt.Println()
	for began, last := time.Now(), ""; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if b := fleet.Peek("dep"); b.Adaptive != nil {
			if now := fmt.Sprintf("%.1s%.3g%.1s", b.State, b.Adaptive.Limit, b.Adaptive.LimitedBy); now != last {
				fmt.Printf("%.1f:%s ", time.Since(began).Seconds()-calm, now)
				last = now
			}
		}
	}
}

func printRow(kind simulate.Kind, scores []simulate.Score) {
	column := func(format string, moreIsWorse bool, figure func(simulate.Score) float64) {
		var values []float64
		for _, score := range scores {
			values = append(values, figure(score))
		}
		if slices.Sort(values); moreIsWorse {
			slices.Reverse(values)
		}
		fmt.Printf(" "+format+"; "+format+" |", (values[len(values)/2]+values[(len(values)-1)/2])/2, values[(len(values)-1)/10])
	}
	fmt.Printf("| %-11s |", kind)
	column("%3.0f%%", false, func(s simulate.Score) float64 { return 100 * s.Served })
	column("%3.0f%%", true, func(s simulate.Score) float64 { return 100 * s.Failed })
	column("%5.1f%%", true, func(s simulate.Score) float64 { return 100 * s.Sent })
	column("%4.1f", true, func(s simulate.Score) float64 { return s.Slower })
	column("%4.1f", true, func(s simulate.Score) float64 { return s.LostAfter })
	column("%3.0f%%", false, func(s simulate.Score) float64 { return 100 * s.Critical })
	fmt.Println()
}
