package incident

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// Title says in a few words what became of a breaker, such as "stripe was down for 4m10s".
func Title(i *protocol.Incident) string {
	verb, shadow := "has been", ""
	if i.EndedAt != nil {
		verb = "was"
	}
	if i.Shadow {
		shadow = " (shadow mode)"
	}
	return fmt.Sprintf("%s %s %s for %s%s", i.Breaker, verb, i.Health, protocol.Roughly(state.Duration(i.Duration)), shadow)
}

// Toll says what the incident has cost.
func Toll(i *protocol.Incident) string {
	text := fmt.Sprintf("%s failed%s and %d refused", protocol.Plural(i.Failed, "call"), protocol.Aside(i.Kinds), i.Refused)
	if i.WouldRefuse > 0 {
		text += fmt.Sprintf("; shadow mode let through %d that would be refused", i.WouldRefuse)
	}
	if i.Hanging > 0 {
		text += fmt.Sprintf("; at least %d hung", i.Hanging)
	}
	if i.Uncounted > 0 {
		text += fmt.Sprintf("; breakerd could not count for up to %s, so the real figures may be higher", protocol.Roughly(state.Duration(i.Uncounted)))
	}
	return text
}

// Summarized returns the incident with its Summary, which is not stored.
func Summarized(i protocol.Incident) protocol.Incident {
	clock := func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }
	end := "still in progress"
	if i.EndedAt != nil {
		end = "until " + clock(*i.EndedAt)
	} else if !i.LastLostAt.IsZero() {
		end += "; a call was last lost at " + clock(i.LastLostAt)
	}
	lines := []string{
		fmt.Sprintf("%s (incident %s, namespace %s)", Title(&i), i.ID, i.Namespace),
		fmt.Sprintf("- When: from %s, %s", clock(i.StartedAt), end),
		"- Impact: " + Toll(&i),
		"- Cause, as seen then: " + i.Explanation,
	}
	if i.Trips > 0 {
		lines = append(lines, "- The circuit tripped "+protocol.Plural(i.Trips, "time"))
	}
	if len(i.Instances) > 0 {
		lines = append(lines, "- Failing instances: "+strings.Join(i.Instances, ", "))
	}
	course := slices.Clone(i.Actions)
	if len(i.Phases) > 1 {
		for _, phase := range i.Phases {
			course = append(course, protocol.Event{At: phase.At, Summary: phase.Explanation})
		}
	}
	slices.SortStableFunc(course, func(a, b protocol.Event) int { return a.At.Compare(b.At) })
	for _, step := range course {
		lines = append(lines, "- "+clock(step.At)+": "+step.Summary)
	}
	for n, line := range lines {
		lines[n] = OneLine(line)
	}
	i.Summary = strings.Join(lines, "\n")
	return i
}

// OneLine keeps a reason or an instance's name from passing for a line of its own.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
