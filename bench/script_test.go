package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// scripts is a store whose breaker "dep" has many busy members.
type scripts struct {
	*testing.B
	*store.Store
	redis         *Redis
	members       int
	now, sequence int64
}

func newScripts(b *testing.B, members int, adaptive bool) *scripts {
	s := &scripts{B: b, redis: StartRedis(b), members: members, now: time.Now().UnixMilli()}
	var err error
	s.Store, err = store.Open(store.Address{URL: s.redis.URL()}, store.Options{Clock: func() int64 { return s.now }})
	Must(b, err)
	b.Cleanup(func() { Must(b, s.Close()) })
	var policy state.Patch
	Must(b, policy.Add("adaptive", strconv.FormatBool(adaptive)))
	_, err = s.Edit(b.Context(), store.Target{Name: "dep", Create: true}, policy, true)
	Must(b, err)
	return s
}

// report sends one report from each member in a range, and returns the state.
func (s *scripts) report(from, to int, successes, failures int64) (after state.State) {
	var reports []state.Report
	for i := from; i < to; i++ {
		s.sequence++
		reports = append(reports, state.Report{
			Entry: state.Entry{
				Name: "dep", Policy: &state.Layer{}, Latency: state.Latency{30: successes},
				Started: successes + failures, Successes: successes, Failures: failures, Run: failures,
			},
			Caller: state.Caller{Instance: fmt.Sprint("web-", i), Client: fmt.Sprint("client-", i), Stream: 1}, Sequence: s.sequence,
		})
	}
	for some := range slices.Chunk(reports, 1000) { // more would outlast the store's timeout on a slow machine
		result := s.Report(s.Context(), some, wire.MaxPace)[len(some)-1]
		Must(s, result.Err)
		after = result.View.State
	}
	return after
}

// held returns how long Redis spent in scripts during work, by its own account.
func (s *scripts) held(work func()) time.Duration {
	s.redis.Run("CONFIG RESETSTAT")
	work()
	_, stats, _ := strings.Cut(s.redis.Info(s.Context(), "commandstats").Val(), "cmdstat_evalsha:")
	var calls, microseconds int64
	_, err := fmt.Sscanf(stats, "calls=%d,usec=%d", &calls, &microseconds)
	Must(s, err)
	return time.Duration(microseconds) * time.Microsecond
}

// measure returns the median time of a healthy report, of one that trips the circuit, and of an operator's reset.
func (s *scripts) measure() (healthy, trip, reset float64) {
	var healthies, trips, resets []time.Duration
	for range scaled(20) + 1 {
		for range 5 { // the members' windows fill
			s.now += 3000
			s.report(0, s.members, 1, 0)
		}
		healthies = append(healthies, s.held(func() { s.report(0, 1, 1, 0) }))
		s.report(0, s.members/2, 0, 100)
		trips = append(trips, s.held(func() { Equal(s, "state", s.report(s.members/2, s.members/2+1, 0, 100), state.Open) }))
		resets = append(resets, s.held(func() {
			_, err := s.Reset(s.Context(), store.Target{Name: "dep"})
			Must(s, err)
		}))
	}
	return median(healthies), median(trips), median(resets)
}

// How long one script holds Redis, among 100 members and among 5,000.
func BenchmarkFleetScripts(b *testing.B) {
	for _, adaptive := range []bool{false, true} {
		b.Run(fmt.Sprint("adaptive=", adaptive), func(b *testing.B) {
			healthy, trip, reset := newScripts(b, 100, adaptive).measure()
			manyHealthy, manyTrip, manyReset := newScripts(b, scaled(5000), adaptive).measure()
			report(b, map[string]float64{
				"report-sec": healthy, "trip-sec": trip,
				"report-5000/100": manyHealthy / healthy, "trip-5000/100": manyTrip / trip, "reset-5000/100": manyReset / reset,
			})
		})
	}
}
