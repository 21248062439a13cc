// Package experiment puts fleets through faults, with a shared breaker and with
// a breaker per instance. docs/performance.md gives the method and the results.
package experiment

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
)

var (
	full  = flag.Bool("full", false, "run every fleet through every fault, and print the tables")
	only  = flag.String("only", "", "with -full, run the cells that match this, as in 'total 100x1 '")
	chart = flag.String("chart", "", "with -full, draw the total outage in this SVG file")
)

// recipe is the fast policy of docs/policy.md.
var recipe = client.Policy{
	ConsecutiveFailures: 15, ConsecutiveFor: 2 * time.Second, MinCalls: 100,
	Cooldown: 2 * time.Second, MaxCooldown: 20 * time.Second, ProbeSuccesses: 3, Ramp: 5 * time.Second,
}

var (
	contenders = []contender{
		perInstance("gobreaker", newGobreaker), perInstance("failsafe-go", newFailsafe),
		shared("breakerd", client.Policy{}), shared("recipe", recipe),
	}
	scenarios = []scenario{
		{"total", 2 * time.Minute, everywhere(1)},
		{"partial", 2 * time.Minute, everywhere(0.7)},
		{"blip", 3 * time.Second, everywhere(1)},
		{"sick", time.Minute, func(instance int) float64 { return max(0.01, float64(1-instance)) }},
		{"noisy", 2 * time.Minute, everywhere(0.3)},
	}
	fleets = []fleet{{10, 0.1}, {10, 1}, {10, 100}, {100, 0.1}, {100, 1}, {100, 100}, {1000, 0.1}, {1000, 1}, {1000, 100}}
)

// measure averages some trials. Their faults are spread over 75% to 125% of the
// scenario's length, or a cooldown that fits it evenly would flatter a breaker.
func measure(t *testing.T, redis *Redis, c contender, f fleet, s scenario, trials int) (mean result) {
	share, tripped := 1/float64(trials), 0.0
	for i := range trials {
		tr := trial{fleet: f, scenario: s, random: rand.New(rand.NewPCG(1, uint64(i)))}
		tr.length = time.Duration(float64(s.length) * (0.75 + 0.5*(float64(i)+0.5)*share))
		var stop func()
		tr.guards, stop = c.start(t, redis.URL(), f.instances)
		r := tr.run()
		stop()
		mean.wasted += r.wasted * share
		mean.probes += r.probes * share
		mean.spurned += r.spurned * share
		mean.toRecover += r.toRecover * share
		mean.trips += r.trips * share
		if !math.IsNaN(r.toTrip) {
			mean.toTrip += r.toTrip
			tripped++
		}
	}
	if mean.toTrip /= tripped; 2*tripped <= float64(trials) {
		mean.toTrip = math.NaN()
	}
	return mean
}

// trials is fewer where they cost more, and most for the total outage, whose figures depend most on timing.
func trials(f fleet, s scenario) int {
	n := 8
	if reports := float64(f.instances) * min(f.rate, 10); reports >= 1000 {
		n = 1
	} else if reports >= 100 {
		n = 2
	}
	if s.name == "total" {
		return 4 * n
	}
	return n
}

func TestFleets(t *testing.T) {
	redis := StartRedis(t)
	// One bubble holds everything, since go-redis keeps timers in a global pool.
	synctest.Test(t, func(t *testing.T) {
		if *full {
			runAll(t, redis)
			return
		}
		alone, together := measure(t, redis, contenders[0], fleet{10, 1}, scenarios[0], 1), measure(t, redis, contenders[3], fleet{10, 1}, scenarios[0], 1)
		if together.wasted > alone.wasted/2 || together.trips < 0.99 || together.toRecover > 30 {
			t.Errorf("a breaker per instance: %+v\nthe recipe: %+v", alone, together)
		}
	})
}

func runAll(t *testing.T, redis *Redis) {
	selected := regexp.MustCompile(*only)
	for _, s := range scenarios {
		fmt.Printf("\n%s\n\n| Fleet | Breaker | Wasted | Probes | Trip | Recovery | Spurned | Trips |\n|---|---|--:|--:|--:|--:|--:|--:|\n", s.name)
		var rows [][]result
		for _, f := range fleets {
			var row []result
			for _, c := range contenders {
				if selected.MatchString(fmt.Sprintf("%s %dx%g %s", s.name, f.instances, f.rate, c.name)) {
					r := measure(t, redis, c, f, s, trials(f, s))
					row = append(row, r)
					fmt.Printf("| %s | %s | %.0f | %.0f | %.1f | %.1f | %.0f | %.3g |\n", f, c.name, r.wasted, r.probes, r.toTrip, r.toRecover, r.spurned, r.trips)
				}
			}
			rows = append(rows, row)
		}
		if s.name == "total" && *chart != "" {
			Must(t, draw(*chart, s, rows))
		}
	}
}

func (f fleet) String() string { return fmt.Sprintf("%d × %g", f.instances, f.rate) }
