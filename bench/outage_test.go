package bench

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// A thousand clients, each making 100 calls a second on one breaker, go through an outage on the real clock.
func BenchmarkFleetOutage(b *testing.B) {
	const step, callsPerStep = 50 * time.Millisecond, 5
	r := newRig(b)
	breakers := r.breakers(r.clients(scaled(1000)), "dep")
	tick := time.Tick(step)
	var busiest float64
	replicaSeconds := func() float64 { return r.Metric("process_cpu_seconds_total") }
	sampledAt, sampled := time.Now(), r.redisSeconds()
	// drive makes calls that return result, until done says so. It is told how many clients have had a call refused in this step.
	drive := func(result error, done func(elapsed time.Duration, refusing int) bool) time.Duration {
		call := func(context.Context) error { return result }
		for began := time.Now(); time.Since(began) < time.Minute; <-tick {
			refusing := 0
			for _, breaker := range breakers {
				refused := 0
				for range callsPerStep {
					if testfleet.Reason(breaker.Do(b.Context(), call)) != "" {
						refused = 1
					}
				}
				refusing += refused
			}
			if elapsed := time.Since(sampledAt); elapsed >= time.Second {
				used := r.redisSeconds()
				busiest, sampledAt, sampled = max(busiest, (used-sampled)/elapsed.Seconds()), time.Now(), used
			}
			if done(time.Since(began), refusing) {
				return time.Since(began)
			}
		}
		b.Fatalf("gave up: %s", r.Peek("dep").Summary)
		return 0
	}
	lasts := func(length time.Duration) func(time.Duration, int) bool {
		return func(elapsed time.Duration, _ int) bool { return elapsed >= scaled(length) }
	}
	drive(nil, lasts(10*time.Second)) // the pace settles
	busiest = 0                       // joining is not part of the outage
	toRefuse := drive(testfleet.ErrDown, func(_ time.Duration, refusing int) bool { return refusing == len(breakers) })
	redis, replica := r.redisSeconds(), replicaSeconds()
	outage := drive(testfleet.ErrDown, lasts(20*time.Second)).Seconds()
	redis, replica = r.redisSeconds()-redis, replicaSeconds()-replica
	toRecover := drive(nil, func(_ time.Duration, refusing int) bool {
		return refusing == 0 && !slices.ContainsFunc(breakers, func(b *client.Breaker) bool { return b.State() != client.Closed })
	})
	drive(nil, lasts(3*time.Second))
	report(b, map[string]float64{
		"to-refuse-sec": toRefuse.Seconds(), "to-recover-sec": toRecover.Seconds(), "peak-redis-cores": busiest,
		"redis-cores": redis / outage, "replica-cores": replica / outage,
	})
}
