package state

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Rate is a value of the field rate_limit: so many permits in a period. Like every
// field it is one integer, the permits times rateScale plus the period's seconds. 0 is off.
type Rate int64

const rateScale = 100_000

// Permits is how many a period may hold.
func (r Rate) Permits() int64 { return int64(r) / rateScale }

// Period is in milliseconds.
func (r Rate) Period() int64 { return int64(r) % rateScale * second }

// PerSecond is the average that the limit allows.
func (r Rate) PerSecond() float64 { return float64(r.Permits()) * second / float64(max(1, r.Period())) }

var periodNames = map[int64]string{second: "s", minute: "m", 60 * minute: "h", day: "d"}

func (r Rate) String() string {
	if r == 0 {
		return "0"
	}
	period, named := periodNames[r.Period()]
	if !named {
		period = strconv.FormatInt(r.Period()/second, 10) + "s"
	}
	return fmt.Sprintf("%d/%s", r.Permits(), period)
}

// A comma must group thousands: "1,5/s" could mean one and a half.
var rateForm = regexp.MustCompile(`^(\d{1,3}(?:,\d{3})+|\d+) *(?:/|per ) *(\d*) *([a-z]+)$`)

// ParseRate reads a limit such as "20/s", "1,200/min", "20 per second" or "100/10s".
func ParseRate(typed string) (Rate, error) {
	text := strings.ToLower(strings.TrimSpace(typed))
	if _, err := strconv.ParseUint(text, 10, 64); err == nil && text != "0" {
		return 0, fmt.Errorf(`%.20s has no period; write "%.20[1]s/s" for a second, "%.20[1]s/m" for a minute or "%.20[1]s/h" for an hour`, text)
	} else if err == nil {
		return 0, nil
	}
	parts := rateForm.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf(`%.40q is not a limit; write a whole number and a period, such as "20/s", "3000/m" or "100000/h"`, typed)
	}
	permits, err := strconv.ParseInt(strings.ReplaceAll(parts[1], ",", ""), 10, 64)
	if err != nil || permits < 1 || permits > maxCount {
		return 0, fmt.Errorf(`%.40q is out of range; give 1 to %d in a period, or "off"`, typed, maxCount)
	}
	if parts[2] == "" {
		parts[2] = "1"
	}
	period, err := ParseDuration(parts[2] + parts[3])
	if err != nil || period < second || period > day || period%second != 0 {
		return 0, fmt.Errorf(`%.40q has a period that is not whole seconds up to a day; write "%d/s", "%[2]d/m", "%[2]d/h" or "%[2]d/d"`, typed, permits)
	}
	return Rate(permits*rateScale + period/second), nil
}
