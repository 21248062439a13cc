// Package when reads a time as a person types it, and refuses one that could mean two moments.
package when

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	"github.com/breakerd/breakerd/internal/state"
)

const (
	forms = `write it as "2027-01-31 02:00", "tomorrow 2am", "14:30 UTC", "2027-01-31 02:00 Europe/Berlin" or "in 2h"`
	// grace lets a script pass the present moment.
	grace   = 5 * time.Second
	longest = 365 * 24 * time.Hour
)

var (
	absolute = regexp.MustCompile(`(?i)^(?:(\d{4}-\d\d?-\d\d?|today|tomorrow)(?:,? at |,? |T))?(\d\d?)(?::(\d\d)(?::(\d\d)(\.\d+)?)?)? ?(am\b|pm\b)? ?(\S*)$`)
	offset   = regexp.MustCompile(`(?i)^(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?$`)
	lead     = regexp.MustCompile(`^(in |\+)`)
	dayAlone = regexp.MustCompile(`(?i)^(\d{4}-\d\d?-\d\d?|today|tomorrow)$`)
	dayLast  = regexp.MustCompile(`(?i)^(.*?),? (today|tomorrow)\b(.*)$`)
	dayFirst = regexp.MustCompile(`^\d\d?[/.-]\d\d?[/.-]\d|^\d\d?/\d`)
)

// IsRelative reports whether text is a time such as "in 2h", which needs no zone and no clock to be passed on.
func IsRelative(text string) bool {
	text = strings.ToLower(strings.TrimSpace(text))
	return text == "now" || strings.HasPrefix(text, "in ") || strings.HasPrefix(text, "+")
}

// Parse reads a time from now to a year ahead, and returns it in the zone that it was given in.
// One with no zone is in local, or is refused if that is nil.
func Parse(text string, now time.Time, local *time.Location) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	t, err := parse(text, now, local)
	switch stamp := t.Format("2006-01-02 15:04:05 MST"); {
	case err != nil:
		return t, fmt.Errorf("%.60q %w", text, err)
	case t.Before(now.Add(-grace)):
		return t, fmt.Errorf(`%.60q is %s, which was %s ago; give a later time, with its date or "tomorrow"`, text, stamp, state.FormatDuration(now.Sub(t).Round(time.Second).Milliseconds()))
	case t.After(now.Add(longest)):
		return t, fmt.Errorf("%.60q is %s, which is over a year away", text, stamp)
	}
	return t, nil
}

func parse(text string, now time.Time, local *time.Location) (time.Time, error) {
	if IsRelative(text) {
		wait, err := state.ParseDuration(lead.ReplaceAllString(strings.Replace(strings.ToLower(text), "now", "0s", 1), ""))
		if err != nil {
			return now, fmt.Errorf("is not a time: %w", err)
		}
		return now.Add(state.Duration(min(wait, 2*longest.Milliseconds()))).In(cmp.Or(local, time.UTC)), nil
	}
	p := absolute.FindStringSubmatch(dayLast.ReplaceAllString(text, "$2 $1$3"))
	switch {
	case dayAlone.MatchString(text):
		return now, errors.New("has no time of day; add one, such as 02:00")
	case dayFirst.MatchString(text):
		return now, errors.New("could have its day or its month first; write the date as YEAR-MONTH-DAY")
	case p == nil:
		return now, errors.New("is not a time; " + forms)
	}
	day, zoneText := strings.ToLower(p[1]), p[7]
	clock, err := timeOfDay(p[2], p[3], p[4]+p[5], strings.ToLower(p[6]))
	if err != nil {
		return now, err
	}
	zone, abbreviation, err := findZone(zoneText, local)
	if err != nil {
		return now, err
	}
	year, month, date := now.In(zone).Date()
	midnight := time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
	if day == "tomorrow" {
		midnight = midnight.AddDate(0, 0, 1)
	} else if day != "" && day != "today" {
		if midnight, err = time.Parse("2006-1-2", day); err != nil {
			return now, errors.New("has a date that is not in the calendar")
		}
	}
	return inZone(midnight.Add(clock), zone, abbreviation)
}

func timeOfDay(hours, minutes, seconds, half string) (time.Duration, error) {
	h, _ := strconv.Atoi(hours)
	m, _ := strconv.Atoi(minutes)
	s, _ := strconv.ParseFloat(seconds, 64)
	switch {
	case half == "" && minutes == "":
		return 0, errors.New("is not a time; " + forms)
	case half == "" && len(hours) == 1 && h > 0:
		return 0, fmt.Errorf("could be in the morning or the afternoon; write 0%d:%s or %d:%[2]s", h, minutes, h+12)
	case h > 23 || m > 59 || s >= 60 || half != "" && (h < 1 || h > 12):
		return 0, errors.New("has a time of day that is not on the clock")
	case half == "am":
		h %= 12
	case half == "pm":
		h = h%12 + 12
	}
	return time.Duration(h)*time.Hour + time.Duration(m)*time.Minute + time.Duration(s*float64(time.Second)).Round(time.Millisecond), nil
}

// findZone also returns an abbreviation such as CET, which is believed only if it is the local zone's at that time.
func findZone(text string, local *time.Location) (zone *time.Location, abbreviation string, err error) {
	switch p, upper := offset.FindStringSubmatch(text), strings.ToUpper(text); {
	case upper == "Z" || upper == "UTC" || upper == "GMT":
		return time.UTC, "", nil
	case p != nil:
		hours, _ := strconv.Atoi(p[2])
		minutes, _ := strconv.Atoi(p[3])
		if hours > 14 || minutes > 59 {
			return nil, "", errors.New("has an offset that no zone has")
		}
		seconds := map[string]int{"+": 60, "-": -60}[p[1]] * (60*hours + minutes)
		return time.FixedZone(fmt.Sprintf("%s%02d:%02d", p[1], hours, minutes), seconds), "", nil
	case strings.Contains(text, "/"):
		if zone, err = time.LoadLocation(text); err != nil {
			return nil, "", errors.New("has a zone that is not known; a zone's name has capitals, as in America/New_York")
		}
		return zone, "", nil
	case local != nil:
		return local, upper, nil
	case text == "":
		return nil, "", errors.New("has no zone; add UTC, an offset such as +01:00, or a name such as Europe/Berlin")
	}
	return nil, "", errAbbreviation
}

var errAbbreviation = errors.New("has an abbreviation for a zone, and those mean different things in different places; " +
	"give UTC, an offset such as +01:00, or a name such as Europe/Berlin")

// inZone finds the one moment at which a zone's clocks show what wall does in UTC.
func inZone(wall time.Time, zone *time.Location, abbreviation string) (time.Time, error) {
	var moments []time.Time
	shown := false
	for _, days := range []int{-1, 1} {
		_, ahead := wall.AddDate(0, 0, days).In(zone).Zone()
		t := wall.Add(-time.Duration(ahead) * time.Second).In(zone)
		name, actual := t.Zone()
		if shown = shown || actual == ahead; actual == ahead && (abbreviation == "" || abbreviation == name) && (len(moments) == 0 || !moments[0].Equal(t)) {
			moments = append(moments, t)
		}
	}
	switch {
	case !shown:
		return wall, errors.New("does not happen, because the clocks go forward then")
	case len(moments) == 0:
		return wall, errAbbreviation
	case len(moments) > 1:
		return wall, fmt.Errorf("happens twice, because the clocks go back then; give the offset, %s or %s", moments[0].Format("-07:00"), moments[1].Format("-07:00"))
	}
	return moments[0], nil
}
