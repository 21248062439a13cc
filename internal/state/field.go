package state

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Field identifies one setting of a policy.
type Field uint8

// The fields of a policy.
const (
	WindowLength Field = iota
	FailurePercent
	MinCalls
	FailureCount
	ConsecutiveFailures
	ConsecutiveFor
	SlowCall
	SlowPercent
	QuorumPercent
	Cooldown
	JitterPercent
	Backoff
	MaxCooldown
	Probes
	ProbeSuccesses
	ProbeLease
	Ramp
	CallTimeout
	MaxConcurrent
	Shadow
	Adaptive
	HangAfter
	RateLimit
	MaxWait
	// NumFields lets callers range over every field.
	NumFields
)

type unit uint8

const (
	count unit = iota
	percent
	millis
	hundredths
	flag
	rate
)

const (
	second   = 1000
	minute   = 60 * second
	day      = 24 * 60 * minute
	maxCount = 1_000_000_000
)

var specs = [NumFields]struct {
	name          string
	unit          unit
	byDefault     int64
	lowest, limit int64
	required      bool // cannot be turned off with 0
}{
	WindowLength:        {"window", millis, 30 * second, 10, day, true},
	FailurePercent:      {"failure_percent", percent, 50, 1, 100, false},
	MinCalls:            {"min_calls", count, 20, 1, maxCount, false},
	FailureCount:        {"failure_count", count, 0, 1, maxCount, false},
	ConsecutiveFailures: {"consecutive_failures", count, 0, 1, maxCount, false},
	ConsecutiveFor:      {"consecutive_for", millis, 0, 1, day, false},
	SlowCall:            {"slow_call", millis, 0, 1, day, false},
	SlowPercent:         {"slow_percent", percent, 50, 1, 100, false},
	QuorumPercent:       {"quorum_percent", percent, 50, 1, 99, false},
	Cooldown:            {"cooldown", millis, 30 * second, 1, day, true},
	JitterPercent:       {"jitter_percent", percent, 20, 1, 100, false},
	Backoff:             {"backoff", hundredths, 200, 100, 10000, false},
	MaxCooldown:         {"max_cooldown", millis, minute, 1, day, false},
	Probes:              {"probes", count, 1, 1, 100, true},
	ProbeSuccesses:      {"probe_successes", count, 1, 1, 1000, true},
	ProbeLease:          {"probe_lease", millis, 10 * second, 1, day, true},
	Ramp:                {"ramp", millis, 20 * second, 1, day, false},
	CallTimeout:         {"call_timeout", millis, 0, 1, day, false},
	MaxConcurrent:       {"max_concurrent", count, 0, 1, maxCount, false},
	Shadow:              {"shadow", flag, 0, 1, 1, false},
	Adaptive:            {"adaptive", flag, 0, 1, 1, false},
	HangAfter:           {"hang_after", millis, 0, 1, day, false},
	RateLimit:           {"rate_limit", rate, 0, rateScale + 1, maxCount*rateScale + day/second, false},
	MaxWait:             {"max_wait", millis, 0, 1, day, false},
}

func (f Field) String() string { return specs[f].name }

// ParseField finds a field by name, in any letter case.
func ParseField(name string) (Field, error) {
	for f := range NumFields {
		if strings.EqualFold(name, f.String()) {
			return f, nil
		}
	}
	var known []string
	for f := range NumFields {
		known = append(known, f.String())
	}
	return 0, fmt.Errorf("unknown policy field %.60q; %s", name, Suggest(name, known))
}

// Format writes a value as a person would type it.
func (f Field) Format(value int64) string {
	switch specs[f].unit {
	case millis:
		return FormatDuration(value)
	case hundredths:
		return strconv.FormatFloat(float64(value)/100, 'f', -1, 64)
	case flag:
		return strconv.FormatBool(value != 0)
	case rate:
		return Rate(value).String()
	default:
		return strconv.FormatInt(value, 10)
	}
}

func (f Field) check(value int64) error {
	spec := specs[f]
	if value == 0 && !spec.required || spec.lowest <= value && value <= spec.limit {
		return nil
	}
	if value == 0 {
		return fmt.Errorf("%s cannot be turned off; give %s to %s", f, f.Format(spec.lowest), f.Format(spec.limit))
	}
	return fmt.Errorf("%s: %s is out of range; give %s to %s", f, f.Format(value), f.Format(spec.lowest), f.Format(spec.limit))
}

func (f Field) parse(text string) (int64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	// A YAML 1.1 tool reads off as a boolean, and writes it back as false.
	if text == "off" || text == "false" {
		return 0, nil
	}
	switch specs[f].unit {
	case millis:
		return ParseDuration(text)
	case flag:
		on, err := ParseSwitch(text)
		if on {
			return 1, nil
		}
		return 0, err
	case rate:
		limit, err := ParseRate(text)
		return int64(limit), err
	case hundredths:
		return parseNumber(text, 100, "a multiplier such as 2 or 1.5")
	case percent:
		return parseNumber(strings.TrimSpace(strings.TrimSuffix(text, "%")), 1, "a whole percentage; for half, write 50")
	default:
		return parseNumber(text, 1, "a whole number")
	}
}

func parseNumber(text string, scale float64, want string) (int64, error) {
	number, err := strconv.ParseFloat(text, 64)
	number *= scale
	if err != nil || !(math.Abs(number-math.Round(number)) < 1e-6) {
		return 0, fmt.Errorf("%.40q is not %s", text, want)
	}
	if math.Abs(number) > 1e15 {
		return 0, fmt.Errorf("%.40s is out of range", text)
	}
	return int64(math.Round(number)), nil
}

// ParseSwitch reads true or false in their usual spellings.
func ParseSwitch(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is not true or false", text)
}

var unitWord = regexp.MustCompile(`(\d)(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?`)

// ParseDuration reads a duration such as "30s", "1h 30m", "2d" or "90 minutes" as milliseconds.
func ParseDuration(typed string) (int64, error) {
	text := unitWord.ReplaceAllString(strings.ToLower(strings.ReplaceAll(typed, " ", "")), "$1$2$3$4$5")
	d, err := time.ParseDuration(text)
	switch {
	case err != nil:
		return parseDays(text, strings.TrimSpace(typed))
	case d < 0:
		return 0, errors.New(text + " is negative")
	case 0 < d && d < time.Millisecond:
		return 0, errors.New(text + " is shorter than the smallest step, 1ms")
	}
	return d.Milliseconds(), nil
}

func parseDays(text, typed string) (int64, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return 0, fmt.Errorf(`%.20s has no unit; write "%.20[1]ss" for seconds, "%.20[1]sm" for minutes or "%.20[1]sms" for milliseconds`, text)
	}
	days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16)
	if err != nil {
		return 0, fmt.Errorf(`%.40q is not a duration such as "500ms", "30s" or "1h"`, typed)
	}
	return int64(days) * day, nil
}

// FormatDuration writes milliseconds as "1m" rather than "1m0s".
func FormatDuration(ms int64) string {
	text := Duration(ms).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Duration converts milliseconds.
func Duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// Time converts milliseconds since 1970, to UTC.
func Time(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
