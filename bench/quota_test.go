package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
)

type throttled struct{}

func (throttled) Error() string       { return "429 Too Many Requests" }
func (throttled) FailureKind() string { return "http_429" }

// provider allows a cost in any sliding second, and also counts the requests that it refuses.
type provider struct {
	limit int

	mu     sync.Mutex
	recent []spent
	used   int
}

type spent struct {
	at   time.Time
	cost int
}

func (p *provider) request(cost int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for len(p.recent) > 0 && now.Sub(p.recent[0].at) >= time.Second {
		p.used, p.recent = p.used-p.recent[0].cost, p.recent[1:]
	}
	if p.used, p.recent = p.used+cost, append(p.recent, spent{now, cost}); p.used > p.limit {
		return throttled{}
	}
	return nil
}

// quota is a fleet that wants twice a provider's limit. A quarter of its calls are critical.
type quota struct {
	name             string
	instances, limit int
	// dominant is the share of the calls that the first instance makes beyond its part. Costs are from 1 to mostCost.
	dominant float64
	mostCost int
}

type quotaTally struct {
	mu                                        sync.Mutex
	served, requests, throttled, critical, ok float64
}

func (q quota) run(b *testing.B, maxWait time.Duration) {
	// Real instances do not share a collector, whose pauses would stop them all at once.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	r, p := newRig(b), &provider{limit: q.limit}
	breakers := r.breakers(r.clients(max(2, scaled(q.instances))), "provider", client.WithPolicy(client.Policy{RateLimit: fmt.Sprint(q.limit, "/s"), MaxWait: maxWait}))
	r.AwaitMembers("provider", len(breakers))
	warmUp, length := scaled(4*time.Second), scaled(20*time.Second)
	from := time.Now().Add(warmUp)
	measured := func(at time.Time) bool { return at.After(from) && at.Sub(from) < length }
	running, stop := context.WithTimeout(b.Context(), warmUp+length)
	defer stop()
	var t quotaTally
	var callers sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 1))
	arrive(running, random, 4*float64(q.limit)/float64(1+q.mostCost), func() {
		breaker, cost, critical := breakers[random.IntN(len(breakers))], 1+random.IntN(q.mostCost), random.IntN(4) == 0
		if random.Float64() < q.dominant {
			breaker = breakers[0]
		}
		ctx := client.ContextWithCost(b.Context(), cost)
		if critical {
			ctx = client.ContextWithPriority(ctx, client.Critical)
		}
		callers.Go(func() {
			began, sent := time.Now(), time.Time{}
			err := breaker.Do(ctx, func(context.Context) error { sent = time.Now(); return p.request(cost) })
			t.add(measured(sent), critical && measured(began), cost, err)
		})
	})
	callers.Wait()
	report(b, map[string]float64{
		"%served": 100 * t.served / float64(q.limit) / length.Seconds(), "%throttled": 100 * t.throttled / max(1, t.requests), "%critical": 100 * t.ok / max(1, t.critical),
	})
}

func (t *quotaTally) add(sent, critical bool, cost int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sent {
		if t.requests++; err == nil {
			t.served += float64(cost)
		} else {
			t.throttled++
		}
	}
	if critical {
		if t.critical++; err == nil {
			t.ok++
		}
	}
}

func BenchmarkQuota(b *testing.B) {
	for _, maxWait := range []time.Duration{2 * time.Second, 0} {
		for _, q := range []quota{
			{name: "10x20", instances: 10, limit: 20, mostCost: 1},
			{name: "1000x20", instances: 1000, limit: 20, mostCost: 1},
			{name: "100x10000", instances: 100, limit: scaled(10_000), mostCost: 1},
			{name: "one-dominant", instances: 10, limit: 20, mostCost: 1, dominant: 0.9},
			{name: "costs", instances: 10, limit: 10_000, mostCost: 1000},
		} {
			b.Run(fmt.Sprintf("%s/max_wait=%s", q.name, maxWait), func(b *testing.B) { q.run(b, maxWait) })
		}
	}
}
