// Package experiment puts fleets through incidents, with a shared breaker and with
// a breaker per instance. docs/performance.md gives the method and the results.
package experiment

import (
	"flag"
	"fmt"
	"math"
	"regexp"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
	. "github.com/breakerd/breakerd/internal/testenv"
)

var (
	full    = flag.Bool("full", false, "run every fleet through every incident")
	quick   = flag.Bool("quick", false, "the same for breakerd alone, on the smaller fleets and with fewer trials, for tuning")
	only    = flag.String("only", "", "run only the cells that match this, as in 'total 100x1 adaptive'")
	results = flag.String("results", "", "keep the results in this CSV file, replacing the cells that are run")
	verbose = flag.Bool("trace", false, "print each trial's limit as it changes, and its counts")
	most    = flag.Int("trials", math.MaxInt, "run at most this many trials of breakerd in a cell")
)

// cell is one contender's figure for one fleet and incident.
type cell struct {
	incident, fleet, contender string
	trials                     int
	mean, standardError        float64
	unit                       string
}

// reportsPerSecond is roughly what a fleet sends, which is what a trial costs.
func reportsPerSecond(f fleet) float64 { return float64(f.instances) * min(f.rate, 10) }

// trials is more where chance matters more, which is also where they cost less.
func trials(f fleet, in incident) int {
	n := 1
	switch cost := reportsPerSecond(f); {
	case cost <= 10:
		n = 16
	case cost <= 100, f.instances <= 100:
		n = 4
	}
	if in.name == "total" || in.name == "one sick" && n == 16 || in.name == "collapse" && f.demand() == 100 {
		n *= 2
	}
	if *quick {
		n = max(1, n/3)
	}
	return min(n, *most)
}

// paired reports whether the peers meet the very calls that breakerd does. That is for
// cells where they seldom trip, so that chance in the calls would decide the ratio.
func paired(f fleet, in incident) bool { return in.name == "blip" || f.rate < 1 }

// measure averages some trials. Their incidents are spread over 75% to 125% of the
// stated length, or a cooldown that fits it evenly would flatter a breaker.
func measure(t *testing.T, redis *Redis, c contender, f fleet, in incident, n int) cell {
	tr := trial{fleet: f, incident: in, warmUp: 35 * time.Second, calm: max(3*time.Second, time.Duration(10/f.demand()*float64(time.Second)))}
	if in.sick != nil { // one instance's calls are sparser than the fleet's
		tr.calm = max(tr.calm, time.Duration(5/f.rate*float64(time.Second)))
	}
	scale := 1.0
	switch {
	case c.policy == nil && paired(f, in):
		tr.calm = max(tr.calm, 30*time.Second)
	case c.policy == nil:
		// Instances do not affect each other's breakers, so ten of them stand for any number, and afford many trials.
		tr.instances = min(f.instances, 10)
		if tr.calm = max(tr.calm, 30*time.Second); in.sick == nil && (in.unit == harmUnit || in.unit == refusedUnit) {
			scale = float64(f.instances) / float64(tr.instances)
		}
	case c.name == adaptive && f.rate >= 1 && in.name != "blip":
		tr.warmUp = 8 * time.Second // it has no window to fill
	}
	key := fmt.Sprint(c.name, tr.fleet, in.name, n)
	if _, ok := measured[key]; !ok {
		measured[key] = tr.repeat(t, redis, c, n)
	}
	return cell{in.name, f.String(), c.name, n, measured[key].mean * scale, measured[key].standardError * scale, in.unit}
}

type estimate struct{ mean, standardError float64 }

// measured saves repeating the trials of ten instances for each fleet that they stand for.
var measured = map[string]estimate{}

func (tr *trial) repeat(t *testing.T, redis *Redis, c contender, n int) estimate {
	var sum, squares float64
	in := tr.incident
	for i := range n {
		tr.seed, tr.length = uint64(i), time.Duration(float64(in.length)*(0.75+0.5*(float64(i)+0.5)/float64(n)))
		var stop func()
		tr.guards, stop = c.start(t, redis.URL(), tr.instances)
		result := tr.run()
		stop()
		if *verbose {
			fmt.Printf("%+v\n", result)
		}
		figure := in.figure(&result)
		sum, squares = sum+figure, squares+figure*figure
	}
	mean := sum / float64(n)
	return estimate{mean, math.Sqrt(max(0, squares/float64(n)-mean*mean) / float64(max(1, n-1)))}
}

func TestFleets(t *testing.T) {
	redis := StartRedis(t)
	simulate.OnVirtualClock(t, func(t *testing.T) {
		if *full || *quick {
			runAll(t, redis)
			return
		}
		f, total := fleet{10, 1}, incidents[0]
		together, alone := measure(t, redis, contenders[0], f, total, 4), measure(t, redis, contenders[1], f, total, 16)
		if together.mean > 0.7*alone.mean {
			t.Errorf("adaptive mode: %+v\na breaker per instance: %+v", together, alone)
		}
	})
}

// planned returns how many trials a cell gets; 0 leaves it out.
func planned(c contender, f fleet, in incident) int {
	switch {
	case !regexp.MustCompile(*only).MatchString(fmt.Sprint(in.name, " ", f, " ", c.name)):
		return 0
	case *quick && (c.name != adaptive || reportsPerSecond(f) > 100):
		return 0
	case c.policy == nil && in.unit == servedUnit && f.instances > 10: // ten cannot stand for more, as they share the dependency
		return 0
	case c.policy == nil && paired(f, in):
	case c.policy == nil && f.rate > 1:
		return 8
	case c.policy == nil:
		return 128
	}
	return trials(f, in)
}

func runAll(t *testing.T, redis *Redis) {
	var cells []cell
	for _, in := range incidents {
		for _, f := range in.allFleets() {
			for _, c := range contenders {
				if n := planned(c, f, in); n > 0 {
					cells = append(cells, measure(t, redis, c, f, in, n))
					fmt.Println(cells[len(cells)-1].row())
				}
			}
		}
	}
	if *results != "" {
		cells = keep(t, *results, cells)
	}
	printRatios(cells)
}

func (in incident) allFleets() []fleet {
	if in.fleets != nil {
		return in.fleets
	}
	return fleets
}
