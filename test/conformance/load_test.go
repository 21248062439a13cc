package conformance

import (
	"encoding/json"
	"math"
	"sync"
	"testing"
	"time"
)

// loadPause is the time between one worker's commands under load, which leaves the machine to the other tests.
const loadPause = 20 * time.Millisecond

func calls(name, outcome string, count int) command {
	return command{Do: "call", Name: name, Outcome: outcome, Count: count}
}

// tally is what came of a load.
type tally struct {
	made    int
	refused map[string]int
	// took is the time from the first command to the last reply, and longest that of the slowest command.
	took, longest time.Duration
}

// most is how many calls a limit allows in the time taken. Any part of a second can hold a whole second's.
func (t tally) most(perSecond float64) int { return int(perSecond * math.Ceil(t.took.Seconds()+0.25)) }

type tallies map[*worker]tally

func (all tallies) total() (sum tally) {
	for _, t := range all {
		sum.made, sum.took = sum.made+t.made, max(sum.took, t.took)
	}
	return sum
}

// load has all the workers repeat their commands, side by side, for some time.
func (f fleet) load(d time.Duration, commandOf func(*worker) command) tallies {
	began, all := time.Now(), tallies{}
	var mu sync.Mutex
	var running sync.WaitGroup
	for _, w := range f {
		running.Go(func() {
			t := w.repeat(commandOf(w), began, d)
			mu.Lock()
			defer mu.Unlock()
			all[w] = t
		})
	}
	running.Wait()
	return all
}

func (w *worker) repeat(c command, began time.Time, d time.Duration) tally {
	t := tally{refused: map[string]int{}}
	for ; time.Since(began) < d; time.Sleep(loadPause) {
		sent := time.Now()
		_ = json.NewEncoder(w.commands).Encode(c) // no reply comes if this fails
		r, err := w.tryReceive()
		if err != nil || r.Error != "" {
			w.t.Errorf("%s under load: %v %s", w.name, err, r.Error)
			break
		}
		t.made, t.took, t.longest = t.made+r.Made, time.Since(began), max(t.longest, time.Since(sent))
		for reason, n := range r.Refused {
			t.refused[reason] += n
		}
	}
	return t
}

func between(t *testing.T, what string, got, low, high int) {
	t.Helper()
	if got < low || got > high {
		t.Fatalf("%s: got %d, want %d to %d", what, got, low, high)
	}
}
