package state_test

import (
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestRatesAreReadAsMeant(t *testing.T) {
	for typed, want := range map[string]string{
		"20/s": "20/s", "20/S": "20/s", " 20 / s ": "20/s", "20 per second": "20/s", "20/sec": "20/s", "1,200/min": "1200/m",
		"3000/m": "3000/m", "20/60s": "20/m", "100000/h": "100000/h", "5 per day": "5/d", "100/10s": "100/10s", "9 per 2 minutes": "9/120s", "0": "0",
	} {
		rate, err := state.ParseRate(typed)
		Must(t, err)
		Equal(t, typed, rate.String(), want)
	}
	rate, _ := state.ParseRate("1,200/min")
	Equal(t, "permits, period and average", [3]float64{float64(rate.Permits()), float64(rate.Period()), rate.PerSecond()}, [3]float64{1200, 60_000, 20})
}

func TestABadRateSaysWhatToWrite(t *testing.T) {
	for typed, advice := range map[string]string{
		"20": `write "20/s" for a second`, "20/fortnight": `write "20/s", "20/m"`, "20/100ms": "whole seconds", "20/2d": "up to a day",
		"20/0s": "whole seconds", "-20/s": `such as "20/s"`, "1.5/s": "a whole number", "1,5/s": "a whole number", "": `such as "20/s"`,
		"0/s": `or "off"`, "1000000001/s": "1 to 1000000000", "99999999999999999999/s": "out of range",
	} {
		_, err := state.ParseRate(typed)
		ErrorContains(t, err, advice)
	}
}
