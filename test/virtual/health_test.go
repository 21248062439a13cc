package virtual

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/simulate"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

var healthSeeds = flag.Uint64("health-seeds", 0, "how many random incidents the test of health tries, in place of its usual few")

// allowedLag is how far the service's word may lag the callers' experience.
const allowedLag = 7 * time.Second

// callLog is the callers' own record of their calls.
type callLog struct {
	mu    sync.Mutex
	calls []loggedCall
}

type loggedCall struct {
	began, ended time.Time
	err          error
}

func (l *callLog) add(began time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, loggedCall{began, time.Now(), err})
}

type experience struct{ succeeded, failed, refused int64 }

func (e experience) lost() int64 { return e.failed + e.refused }

func (e experience) all() int64 { return e.succeeded + e.lost() }

// between totals the calls that ended in a stretch of time, other than those refused by a rate_limit.
func (l *callLog) between(from, to time.Time) (e experience) {
	for _, c := range l.calls {
		switch reason := testfleet.Reason(c.err); {
		case c.ended.Before(from) || !c.ended.Before(to) || reason == client.ReasonRateLimit:
		case c.err == nil:
			e.succeeded++
		case reason != "":
			e.refused++
		default:
			e.failed++
		}
	}
	return e
}

// stuckAt counts the calls that had run for longer than a limit at a time.
func (l *callLog) stuckAt(at time.Time, limit time.Duration) (stuck int64) {
	for _, c := range l.calls {
		if c.ended.After(at) && at.Sub(c.began) > limit {
			stuck++
		}
	}
	return stuck
}

// throughout reports whether each second of the last few meets a condition.
func (l *callLog) throughout(until time.Time, condition func(at time.Time, e experience) bool) bool {
	for at := until; until.Sub(at) < allowedLag; at = at.Add(-time.Second) {
		if !condition(at, l.between(at.Add(-time.Second), at)) {
			return false
		}
	}
	return true
}

// watchHealth reads the breaker each second, for a time.
func (f fleet) watchHealth(length time.Duration) (seen []protocol.Breaker) {
	every(time.Second, length, func() {
		if b := f.Peek("dep"); b.Name != "" {
			seen = append(seen, b)
		}
	})
	return seen
}

func (f fleet) incidents() []protocol.Incident {
	return testfleet.Do[protocol.Incidents](f.Service, "GET", "/v1/incidents", "").Incidents
}

// spell writes each second's health as a letter.
func spell(seen []protocol.Breaker) string {
	var text strings.Builder
	for _, b := range seen {
		text.WriteString(map[protocol.Health]string{protocol.OK: ".", protocol.Degraded: "d", protocol.Down: "D", protocol.Unknown: "?"}[b.Health])
	}
	return text.String()
}

// steadyShapes are how health must be spelt under faults that do not change. In window mode the callers' own experience swings.
var steadyShapes = map[simulate.Kind]string{
	simulate.Shed: `^\.*d+\.*$`, simulate.Quota: `^\.*d+\.*$`, simulate.Outage: `^\.*d*D+d*\.*$`, simulate.Hang: `^\.*d*D+d*\.*$`,
}

func TestHealthAndIncidentsAgreeWithTheCallersLog(t *testing.T) {
	// An overload in adaptive mode with a restart, and an outage in window mode with an override.
	chosen := []uint64{30, 39}
	if *healthSeeds > 0 {
		chosen = nil
		for seed := range *healthSeeds {
			chosen = append(chosen, seed)
		}
	}
	for _, seed := range chosen {
		random := rand.New(rand.NewPCG(seed, 21))
		in := simulate.Draw(simulate.Kinds[seed%uint64(len(simulate.Kinds))], seed, 20, 60)
		in.Instances, in.Calm, in.Fault, in.After = min(in.Instances, 6), min(in.Calm, 8), 40, 25
		mode, upset := []string{"adaptive", "window"}[random.IntN(2)], []string{"plain", "plain", "restart", "override"}[random.IntN(4)]
		if mode == "window" {
			in.Policy = client.Policy{Cooldown: 8 * time.Second, MaxCooldown: 8 * time.Second}
		}
		t.Run(fmt.Sprint(seed, " ", in.Kind, " ", mode, " ", upset), func(t *testing.T) {
			onFleet(t, func(f fleet) {
				f.RecordIncidents()
				var log callLog
				var traffic sync.WaitGroup
				in.Log = log.add
				began, over := time.Now(), make(chan struct{})
				traffic.Go(func() { f.Meet(in); close(over) })
				seen := f.watchHealth(time.Duration(in.Calm+15+10*random.Float64()) * time.Second)
				var unheard [2]time.Time
				switch upset {
				case "restart":
					unheard[0] = time.Now()
					f.Restart(10 * time.Second)
					unheard[1] = time.Now()
				case "override":
					f.Force("dep", []string{"open", "closed"}[random.IntN(2)], "6s")
				}
				seen = append(seen, f.watchHealth(time.Duration(in.Calm+in.Fault+in.After)*time.Second-time.Since(began))...)
				traffic.Wait()
				time.Sleep(2 * time.Second)
				f.Logf("%s\n%s", in, spell(seen))
				f.checkHealth(&log, seen, unheard[1])
				f.checkIncidents(&log, began, unheard)
				if shape := steadyShapes[in.Kind]; mode == "adaptive" && upset != "override" && !regexp.MustCompile(shape).MatchString(spell(seen)) {
					f.Errorf("health flapped: it does not fit %s", shape)
				}
			})
		})
	}
}

func (f fleet) checkHealth(log *callLog, seen []protocol.Breaker, restarted time.Time) {
	for i, b := range seen {
		losing := log.throughout(b.Now, func(at time.Time, e experience) bool {
			stuck := log.stuckAt(at, time.Duration(b.StuckAfter)*time.Millisecond)
			return e.lost() > 0 && 5*e.lost() >= e.all() || stuck >= 2 && stuck >= 2*e.succeeded
		})
		serving := log.throughout(b.Now, func(_ time.Time, e experience) bool { return e.succeeded > 0 && 4*e.succeeded >= e.all() })
		dead := log.between(b.Now.Add(-allowedLag), b.Now)
		recent := log.between(b.Now.Add(-10*time.Second), b.Now.Add(-time.Second))
		var fault string
		switch before := seen[max(0, i-1)].Health; {
		case b.Now.After(restarted.Add(-time.Second)) && b.Now.Before(restarted.Add(allowedLag)):
		case losing && !b.Health.Losing():
			fault = "calls have been lost or stuck for seconds"
		case serving && b.Health == protocol.Down:
			fault = "many calls succeed"
		case dead.succeeded == 0 && dead.lost() >= 20 && b.Health != protocol.Down:
			fault = "no call succeeds"
		case before.Losing() && !b.Health.Losing() && 100*recent.lost() > 5*recent.all():
			fault = "the fault goes on"
		case before == protocol.Down && b.Health != protocol.Down && 10*dead.succeeded < min(dead.all(), 150):
			fault = "hardly more calls succeed than before"
		}
		if fault != "" {
			f.Errorf("second %d is %s, though %s (%+v): %s", i, b.Health, fault, dead, b.Explanation)
		}
	}
}

// checkIncidents allows for the calls between two times, when there was no replica to hear of them.
func (f fleet) checkIncidents(log *callLog, began time.Time, unheard [2]time.Time) {
	incidents := f.incidents()
	end := func(i *protocol.Incident) time.Time {
		if i.EndedAt != nil {
			return *i.EndedAt
		}
		return i.LastLostAt
	}
	for _, i := range incidents {
		f.Log(i.Summary)
		// A period is dated by its first report, which has the calls of up to a pace before, and runs for a second.
		least, most := log.between(i.StartedAt, end(&i)), log.between(i.StartedAt.Add(-wire.MaxPace-100*time.Millisecond), end(&i).Add(time.Second))
		if i.StartedAt.Before(unheard[0]) && end(&i).After(unheard[1]) {
			missed := log.between(unheard[0].Add(-time.Second), unheard[1].Add(3*time.Second))
			least.failed, least.refused = least.failed-missed.failed, least.refused-missed.refused
			if gap := time.Duration(i.Uncounted) * time.Millisecond; gap < 9*time.Second || gap > 10*time.Second+allowedLag {
				f.Errorf("the incident says that %s went uncounted, in a restart of 10s", gap)
			}
		}
		if 100*i.Failed < 98*least.failed || 100*i.Failed > 102*most.failed || 100*i.Refused < 98*least.refused || 100*i.Refused > 102*most.refused {
			f.Errorf("the incident has %d failed and %d refused, and the callers from %+v to %+v", i.Failed, i.Refused, least, most)
		}
		for _, edge := range []time.Time{i.StartedAt, end(&i)} {
			from, to := edge.Add(-2*time.Second), edge.Add(2*time.Second)
			if log.between(from, to).lost()+log.stuckAt(edge, time.Second/2) == 0 {
				f.Errorf("the incident starts or ends at %s, when no call was lost", edge.Sub(began))
			}
		}
	}
	for at := began; at.Before(time.Now()); at = at.Add(time.Second) {
		from, to := at.Add(-allowedLag), at
		e := log.between(from, to)
		// The service dates a loss by its report.
		covers := func(i protocol.Incident) bool {
			return i.StartedAt.Before(to.Add(wire.MaxPace)) && end(&i).After(from.Add(-time.Second))
		}
		heard := to.Before(unheard[0]) || from.After(unheard[1].Add(3*time.Second))
		if heard && e.lost() >= 10 && 5*e.lost() >= e.all() && !slices.ContainsFunc(incidents, covers) {
			f.Errorf("no incident covers the seconds before %s: %+v", at.Sub(began), e)
		}
	}
}

// work has each instance run a number of workers that call one after another, for a time. It returns a function that waits for them.
func work(instances []*simulate.Instance, workers int, length time.Duration, log *callLog, call func(context.Context) error) (wait func()) {
	var running sync.WaitGroup
	for _, instance := range slices.Repeat(instances, workers) {
		running.Go(func() {
			every(400*time.Millisecond, length, func() {
				began := time.Now()
				log.add(began, instance.Do(context.Background(), call))
			})
		})
	}
	return running.Wait
}

// hangsBetween returns a dependency that answers no call from one time until another, both reckoned from now.
func hangsBetween(from, until time.Duration) func(context.Context) error {
	began := time.Now()
	return func(ctx context.Context) error {
		takes := 20 * time.Millisecond
		if at := time.Since(began); at >= from && at < until {
			takes = until - at
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(takes):
			return nil
		}
	}
}

func TestAPoolThatHangsIsDownForAsLongAsItIsStuck(t *testing.T) {
	for name, policy := range map[string]client.Policy{"no policy": adaptive, "hang_after": {HangAfter: 2 * time.Second, Probes: 1}, "call_timeout": {CallTimeout: 2 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			onFleet(t, func(f fleet) {
				f.RecordIncidents()
				hangs := hangsBetween(4*time.Second, 55*time.Second)
				defer work(f.join("web", 2, policy), 2, 10*time.Second, &callLog{}, func(context.Context) error { return hangs(context.Background()) })()
				time.Sleep(14 * time.Second)
				for _, b := range f.watchHealth(40 * time.Second) {
					Equal(f, b.Explanation, fmt.Sprint(b.Health, " ", b.Hanging), "down 4")
					Contains(f, b.Explanation, "4 calls are stuck")
				}
				i := f.incidents()[0]
				Equal(f, i.Summary, fmt.Sprint(i.Health, " ", i.Hanging, " ", i.EndedAt == nil), "down 4 true")
				atMost(f, "time since a call was last lost", time.Since(i.LastLostAt), 3*time.Second)
			})
		})
	}
}

func TestAnIncidentHasEveryCallThatTimedOutLate(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		f.RecordIncidents()
		var log callLog
		began, hangs := time.Now(), hangsBetween(3*time.Second, 33*time.Second)
		policy.CallTimeout = 5 * time.Second
		work(f.join("web", 2, policy), 6, 36*time.Second, &log, hangs)()
		time.Sleep(3 * time.Second)
		i, seen := f.incidents()[0], log.between(began, time.Now())
		Equal(f, "failed and refused", [2]int64{i.Failed, i.Refused}, [2]int64{seen.failed, seen.refused})
	})
}

func TestRefusalsAtARateLimitBeginNoIncident(t *testing.T) {
	inBothModes(t, func(f fleet, policy client.Policy) {
		f.RecordIncidents()
		instances := f.join("web", 2, policy)
		f.Change("PATCH", "dep/policy", `{"rate_limit":"3/s"}`)
		defer work(instances, 4, 12*time.Second, &callLog{}, func(context.Context) error { return nil })()
		time.Sleep(2 * time.Second)
		seen := f.watchHealth(10 * time.Second)
		Equal(f, "health", spell(seen), "..........")
		Contains(f, seen[9].Explanation, "at its rate_limit of 3/s, which refused")
		Equal(f, "incidents", len(f.incidents()), 0)
	})
}
