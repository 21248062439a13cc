package simulate

import (
	"math/rand/v2"
	"time"
)

// Tick is the step in which calls start and end.
const Tick = 10 * time.Millisecond

// Guard is one instance's breaker. Begin returns nil for a refusal, and otherwise the function that ends the call.
type Guard interface{ Begin() (end func(error)) }

// asker is a guard that may have to ask the service before it answers.
type asker interface{ MayAsk() bool }

// Call is one attempt to call the dependency. At is reckoned from the start of the incident, so it is negative before.
type Call struct {
	At       time.Duration
	Instance int
	// Luck is uniform in [0, 1), and is the same whichever breaker meets the call.
	Luck float64
}

// Fate is what comes of a call that is admitted.
type Fate struct {
	Err   error
	Takes time.Duration
}

// Traffic is calls that arrive at random, on instances that each have a guard.
type Traffic struct {
	Guards []Guard
	// Rate gives each instance's calls a second at a time.
	Rate func(at time.Duration) float64
	// Serve is the dependency. It is asked about admitted calls only, in order of time.
	Serve func(Call) Fate
	// Refused is told of the others.
	Refused func(Call)
	Seed    uint64
}

// Run makes calls from the given time until done says so, and then ends those that are still running.
func (t *Traffic) Run(from time.Duration, done func(at time.Duration) bool) {
	random := rand.New(rand.NewPCG(1, t.Seed))
	type ending struct {
		end func(error)
		err error
	}
	endings := map[time.Duration][]ending{}
	// Instances begin at different moments of the first second, so that their reports are not in step.
	starts := make([]time.Duration, len(t.Guards))
	for i := range starts {
		starts[i] = from + time.Duration(random.Int64N(int64(time.Second)))
	}
	settle := func(call Call, end func(error)) {
		if end == nil {
			t.Refused(call)
			return
		}
		fate := t.Serve(call)
		ends := call.At + max(2*Tick, fate.Takes.Round(Tick))
		endings[ends] = append(endings[ends], ending{end, fate.Err})
	}
	// A call that may ask waits on a goroutine of its own, and is taken up at the next tick as if it had begun at the last.
	type answer struct {
		Call
		end func(error)
	}
	answers, asking := make(chan answer), 0
	began, next := time.Now(), from.Seconds()
	for at, over := from, false; !over || asking > 0; at += Tick {
		over = over || done(at)
		if len(endings[at]) == 0 && next >= at.Seconds() && at%(10*Tick) != 0 && asking == 0 {
			continue
		}
		time.Sleep(at - from - time.Since(began))
		for _, e := range endings[at] {
			e.end(e.err)
		}
		delete(endings, at)
		for waiting := true; waiting; {
			select {
			case a := <-answers:
				a.At, asking = at-Tick, asking-1
				settle(a.Call, a.end)
			default:
				waiting = false
			}
		}
		for ; next < at.Seconds() && !over; next += random.ExpFloat64() / (t.Rate(at) * float64(len(t.Guards))) {
			call := Call{At: at, Instance: random.IntN(len(t.Guards)), Luck: random.Float64()}
			guard := t.Guards[call.Instance]
			if limited, ok := guard.(asker); ok && limited.MayAsk() {
				asking++
				go func() { answers <- answer{call, guard.Begin()} }()
			} else if at >= starts[call.Instance] {
				settle(call, guard.Begin())
			}
		}
	}
	for _, later := range endings {
		for _, e := range later {
			e.end(e.err)
		}
	}
}
