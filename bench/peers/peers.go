// Package peers builds other breakers. Unless a function says otherwise, they have the defaults of breakerd's window mode: open at
// 50% of at least 20 calls in 30 s, wait 30 s, and close after one good probe.
package peers

import (
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivethrottler"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/sony/gobreaker/v2"
)

const (
	window   = 30 * time.Second
	cooldown = 30 * time.Second
	minCalls = 20
)

// Failsafe returns a failsafe-go breaker.
func Failsafe() circuitbreaker.CircuitBreaker[struct{}] {
	return circuitbreaker.NewBuilder[struct{}]().WithFailureRateThreshold(0.5, minCalls, window).
		WithDelay(cooldown).WithJitterFactor(0.2).WithSuccessThreshold(1).Build()
}

// Settings returns gobreaker's settings. It has no jitter.
func Settings() gobreaker.Settings {
	return gobreaker.Settings{
		Name: "dep", Interval: window, BucketPeriod: window / 10, Timeout: cooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.Requests >= minCalls && 2*c.TotalFailures >= c.Requests },
	}
}

// Gobreaker returns a gobreaker breaker.
func Gobreaker() *gobreaker.CircuitBreaker[struct{}] {
	return gobreaker.NewCircuitBreaker[struct{}](Settings())
}

// QuickSettings tunes gobreaker to act soon: it opens at 10 failures in a row, and probes every 2 s.
func QuickSettings() gobreaker.Settings {
	return gobreaker.Settings{Timeout: 2 * time.Second, ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= 10 }}
}

// Throttler returns failsafe-go's adaptive throttler with K = 2: it lets through up to twice the calls that succeed.
// It may refuse up to 99%, where the library's default of 90% would be an easier peer to beat.
func Throttler() adaptivethrottler.AdaptiveThrottler[struct{}] {
	return adaptivethrottler.NewBuilder[struct{}]().WithFailureRateThreshold(0.5, 0, window).WithMaxRejectionRate(0.99).Build()
}
