package virtual

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/simulate"
	"github.com/breakerd/breakerd/pkg/client"
)

// metered is a provider that notes what it is sent. A quarter of the calls are critical.
type metered struct {
	mu                    sync.Mutex
	arrivals              []arrival
	critical, criticalMet int
}

type arrival struct {
	at   time.Time
	cost int
}

// offer makes calls at random, with costs from 1 to mostCost, and waits for the last of them.
func (p *metered) offer(instances []*simulate.Instance, perSecond float64, mostCost int, length time.Duration) {
	random := rand.New(rand.NewPCG(1, 1))
	var calls sync.WaitGroup
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second))) {
		instance, cost, critical := instances[random.IntN(len(instances))], 1+random.IntN(mostCost), random.IntN(4) == 0
		calls.Go(func() { p.call(instance, cost, critical) })
	}
	calls.Wait()
}

func (p *metered) call(instance *simulate.Instance, cost int, critical bool) {
	ctx := client.ContextWithCost(context.Background(), cost)
	if critical {
		ctx = client.ContextWithPriority(ctx, client.Critical)
	}
	err := instance.Do(ctx, func(context.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.arrivals = append(p.arrivals, arrival{time.Now(), cost})
		return nil
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	if critical {
		if p.critical++; err == nil {
			p.criticalMet++
		}
	}
}

// between returns the cost that arrived in an average second of a span, and in its busiest sliding second.
func (p *metered) between(from, to time.Time) (average float64, busiest int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	first, inSecond := 0, 0
	for _, a := range p.arrivals {
		for inSecond += a.cost; a.at.Sub(p.arrivals[first].at) >= time.Second; first++ {
			inSecond -= p.arrivals[first].cost
		}
		if a.at.After(from) && a.at.Before(to) {
			average, busiest = average+float64(a.cost)/to.Sub(from).Seconds(), max(busiest, inSecond)
		}
	}
	return average, busiest
}

func TestAQuotaIsFilledAndNeverPassed(t *testing.T) {
	for _, q := range []struct {
		instances, limit, mostCost int
		maxWait                    time.Duration
		served, critical           float64
	}{
		{10, 10_000, 1000, 2 * time.Second, 0.83, 0.98},
		{50, 2000, 1, 0, 0.7, 0.8},
	} {
		t.Run(fmt.Sprint(q.instances, " at ", q.limit, " with costs to ", q.mostCost, " and max_wait ", q.maxWait), func(t *testing.T) {
			onFleet(t, func(f fleet) {
				const warmUp, length = 2 * time.Second, 5 * time.Second
				all := f.join("web", q.instances, client.Policy{RateLimit: fmt.Sprint(q.limit, "/s"), MaxWait: q.maxWait})
				p, began := new(metered), time.Now()
				p.offer(all, 4*float64(q.limit)/float64(1+q.mostCost), q.mostCost, warmUp+length)
				average, _ := p.between(began.Add(warmUp), began.Add(warmUp+length))
				_, busiest := p.between(began, time.Now())
				served, critical := average/float64(q.limit), float64(p.criticalMet)/float64(p.critical)
				f.Logf("served %.3f critical %.3f busiest %d", served, critical, busiest)
				atMost(f, "the busiest second", busiest, q.limit)
				if served < q.served || critical < q.critical {
					f.Errorf("%.2f of the quota was served, and %.2f of the critical calls; want %.2f and %.2f", served, critical, q.served, q.critical)
				}
			})
		})
	}
}

// Here no stall of the machine can move calls from one second into the next.
func TestEverySecondStaysNearAQuotaWhileTheServiceIsAwayAndAsItReturns(t *testing.T) {
	const limit = 100
	faults := map[string]func(http.ResponseWriter, *http.Request){
		"refusing": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"hanging":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	}
	for name, fault := range faults {
		for _, maxWait := range []time.Duration{0, time.Second} {
			t.Run(fmt.Sprint(name, " with max_wait ", maxWait), func(t *testing.T) {
				onFleet(t, func(f fleet) {
					all := f.join("web", 4, client.Policy{RateLimit: fmt.Sprint(limit, "/s"), MaxWait: maxWait})
					p, began := new(metered), time.Now()
					time.AfterFunc(3*time.Second, func() {
						f.intercept("", func(w http.ResponseWriter, r *http.Request) bool { fault(w, r); return true })
					})
					time.AfterFunc(13*time.Second, func() { f.Intercept(nil) })
					p.offer(all, 2*limit, 1, 18*time.Second)
					average, busiest := p.between(began, time.Now())
					atMost(f, "the busiest second", busiest, limit*120/100)
					atMost(f, "the quota left unused", limit-average, 0.2*limit)
				})
			})
		}
	}
}
