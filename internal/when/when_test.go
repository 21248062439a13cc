package when

import (
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func berlin(t *testing.T) (now time.Time, zone *time.Location) {
	zone, err := time.LoadLocation("Europe/Berlin")
	Must(t, err)
	return time.Date(2027, 1, 15, 13, 0, 0, 0, zone), zone
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now, zone := berlin(t)
	for text, want := range map[string]string{
		"now":                                "2027-01-15 13:00:00 CET",
		" In 1h 30m ":                        "2027-01-15 14:30:00 CET",
		"+2d":                                "2027-01-17 13:00:00 CET",
		"in 1 hour 30 min 5 seconds":         "2027-01-15 14:30:05 CET",
		"in 2 Days":                          "2027-01-17 13:00:00 CET",
		"2am tomorrow":                       "2027-01-16 02:00:00 CET",
		"02:00 tomorrow UTC":                 "2027-01-16 02:00:00 UTC",
		"14:30":                              "2027-01-15 14:30:00 CET",
		"2:30 PM":                            "2027-01-15 14:30:00 CET",
		"today at 11pm":                      "2027-01-15 23:00:00 CET",
		"Tomorrow 12am":                      "2027-01-16 00:00:00 CET",
		"tomorrow 02:00 utc":                 "2027-01-16 02:00:00 UTC",
		"2027-01-31T02:00:00Z":               "2027-01-31 02:00:00 UTC",
		"2027-01-31T02:00:00.000+05:30":      "2027-01-31 02:00:00 +05:30",
		"2027-1-31 02:00 UTC-8":              "2027-01-31 02:00:00 -08:00",
		"2027-07-01 02:00 America/New_York":  "2027-07-01 02:00:00 EDT",
		"2027-07-01T02:00 America/Sao_Paulo": "2027-07-01 02:00:00 -03",
		"2027-07-01 02:00":                   "2027-07-01 02:00:00 CEST",
		"2027-10-31 02:30:00 CET":            "2027-10-31 02:30:00 CET",
	} {
		got, err := Parse(text, now, zone)
		Must(t, err)
		Equal(t, text, got.Format("2006-01-02 15:04:05 MST"), want)
	}
}

func TestATimeThatIsAmbiguousOrPastSaysWhy(t *testing.T) {
	now, zone := berlin(t)
	for text, why := range map[string]string{
		"":                         "is not a time",
		"soon":                     "is not a time",
		"14":                       "is not a time",
		"in 5":                     "has no unit",
		"in 2 months":              `"2 months" is not a duration`,
		"02:00":                    "2027-01-15 02:00:00 CET, which was 11h ago",
		"2:30":                     "write 02:30 or 14:30",
		"13pm":                     "not on the clock",
		"tomorrow":                 "no time of day",
		"03/04/2027 02:00":         "its day or its month first",
		"2027-02-30 02:00":         "not in the calendar",
		"2027-03-28 02:30":         "the clocks go forward",
		"2027-10-31 02:30":         "+02:00 or +01:00",
		"2027-07-01 02:00 CET":     "abbreviation",
		"tomorrow 02:00 CST":       "abbreviation",
		"tomorrow 02:00 Mars/Base": "zone that is not known",
		"tomorrow 02:00 +25:00":    "offset",
		"2029-01-01 00:00":         "over a year away",
		"in 60000d":                "over a year away",
	} {
		_, err := Parse(text, now, zone)
		ErrorContains(t, err, why)
	}
	_, err := Parse("tomorrow 02:00", now, nil)
	ErrorContains(t, err, "has no zone")
}
