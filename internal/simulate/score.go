package simulate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
)

// Score is how a fleet came through an incident, by its callers' own count.
type Score struct {
	// Served is the calls that succeeded during the fault, as a share of the most that could have.
	Served float64
	// Failed is the share of the calls sent that failed, and Sent their number as a share of the calls offered.
	Failed, Sent float64
	// Slower is the median time of the successful calls, over that of healthy ones.
	Slower float64
	// LostAfter is the seconds of traffic that were refused after the fault had ended.
	LostAfter float64
	// Critical is the share of the critical calls that succeeded.
	Critical float64
}

// course is one incident as it runs.
type course struct {
	faulty
	instances []*Instance
	began     time.Time

	mu                                 sync.Mutex
	offered, sent, failed, lost        float64
	criticalOffered, criticalSucceeded float64
	times                              []float64
}

// now is the time since the fault began.
func (c *course) now() float64 { return time.Since(c.began).Seconds() - c.Calm }

func (c *course) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// Meet puts a new fleet through an incident.
func (f *Fleet) Meet(in Incident) Score {
	c := &course{faulty: faulty{Incident: in, random: in.random(), freeAt: make([]float64, in.workers()), at: -in.Calm}, began: time.Now()}
	if in.Kind == SlowPace {
		f.SlowReports()
	}
	for i := range in.Instances {
		c.instances = append(c.instances, f.Join(fmt.Sprint("web-", i), in.Policy))
	}
	var callers sync.WaitGroup
	if in.Kind == Pool {
		c.loopPool(&callers)
	} else {
		c.arriveAtRandom(&callers)
	}
	callers.Wait()
	return c.score()
}

func (c *course) arriveAtRandom(callers *sync.WaitGroup) {
	arrivals := c.Incident.random()
	for at := c.now(); at < c.Fault+c.After; at = c.now() {
		rate := c.Demand
		if c.Kind == Burst && at >= 0 && at < c.Fault && int(at)%20 < 2 {
			rate *= 10
		}
		instance, critical := arrivals.IntN(c.Instances), arrivals.Float64() < c.Critical
		callers.Go(func() { c.call(instance, critical) })
		time.Sleep(seconds(arrivals.ExpFloat64() / rate))
	}
}

// loopPool starts callers that each make one call after another, and pause after a refusal.
func (c *course) loopPool(callers *sync.WaitGroup) {
	for i := range max(c.workers()+1, int(math.Round(c.Demand*c.Latency))) {
		callers.Go(func() {
			for c.now() < c.Fault+c.After {
				if refused := c.call(i%c.Instances, false); refused {
					time.Sleep(seconds(c.Latency))
				}
			}
		})
	}
}

func (c *course) call(instance int, critical bool) (refused bool) {
	began := c.now()
	counts := began >= 0 && began < c.Fault && !c.isSick(instance)
	var err error
	var took float64
	for attempt := 0; attempt == 0 || attempt < c.Attempts && err != nil && !refused; attempt++ {
		took, err = c.attempt(instance, critical)
		refused = errors.Is(err, client.ErrRefused)
		c.locked(func() {
			if counts && !refused {
				if c.sent++; err != nil {
					c.failed++
				}
			}
		})
	}
	c.locked(func() {
		if refused && began >= c.Fault {
			c.lost++
		} else if !counts {
			return
		}
		if c.offered += one(counts); err == nil {
			c.times = append(c.times, took)
		}
		c.criticalOffered += one(counts && critical)
		c.criticalSucceeded += one(critical && err == nil)
	})
	return refused
}

func one(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func (c *course) attempt(instance int, critical bool) (took float64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), seconds(c.Deadline))
	defer cancel()
	if critical {
		ctx = client.ContextWithPriority(ctx, client.Critical)
	}
	began := time.Now()
	err = c.instances[instance].Do(ctx, func(ctx context.Context) (err error) {
		var takes float64
		c.locked(func() { takes, err = c.answer(c.now(), instance) })
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(seconds(min(takes, 2*c.Deadline))):
			return err
		}
	})
	if c.Log != nil {
		c.locked(func() { c.Log(began, err) })
	}
	return time.Since(began).Seconds(), err
}

func (c *course) score() Score {
	most := c.offered
	if c.Kind.Overloads() {
		var capacity float64
		for at := 0.5; at < c.Fault; at++ {
			capacity += c.capacityAt(at)
		}
		if most = min(most, capacity); c.Kind == Pool { // its callers offer only as much as is served
			most = capacity
		}
	} else if c.Kind == Noise {
		most *= 1 - math.Pow(0.05+0.25*c.Severity, float64(c.Attempts))
	}
	healthy := make([]float64, 2001)
	for i := range healthy {
		healthy[i] = c.healthyTime()
	}
	return Score{
		Served: min(1, float64(len(c.times))/most), Failed: c.failed / max(1, c.sent), Sent: c.sent / max(1, c.offered),
		Slower: median(c.times) / median(healthy), LostAfter: c.lost / c.Demand, Critical: c.criticalSucceeded / max(1, c.criticalOffered),
	}
}

func median(values []float64) float64 {
	if slices.Sort(values); len(values) == 0 {
		return 0
	}
	return values[len(values)/2]
}
