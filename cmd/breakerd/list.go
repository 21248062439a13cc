package main

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

func listCommand(s *session) *cobra.Command {
	var inState string
	var forced, edited bool
	cmd := s.command(&cobra.Command{
		Use: "list [PATTERN...]", Short: "List breakers, worst first", SuggestFor: []string{"status"},
		Example: "  breakerd list\n  breakerd list 'stripe:*' --state open\n  breakerd list --forced -o json\n  breakerd list --edited",
	}, func(cmd *cobra.Command, service *apiclient.Service, patterns []string) error {
		query := url.Values{"match": patterns}
		if inState != "" {
			query.Set("state", inState)
		}
		if forced {
			query.Set("forced", "true")
		}
		if edited {
			query.Set("edited", "true")
		}
		list, err := service.List(cmd.Context(), query)
		if err != nil {
			return err
		}
		breakers := list.Breakers
		if list.Unread > 0 {
			warn(cmd, "%s could not be read, because a shard of Redis is not answering", protocol.Plural(int64(list.Unread), "breaker"))
		}
		// Otherwise a misspelt pattern would read as "nothing is open".
		if err := service.CheckPatterns(cmd.Context(), patterns); err != nil {
			return err
		}
		slices.SortStableFunc(breakers, func(a, b protocol.Breaker) int { return cmp.Compare(badness(&b), badness(&a)) })
		out := cmd.OutOrStdout()
		warnOfStatus(cmd, &service.Status)
		if s.json() {
			return printJSON(out, list)
		}
		switch {
		case edited:
			return printLiveEdits(out, service, breakers)
		case len(breakers) > 0:
		case inState != "" || forced:
			fmt.Fprintf(out, "No breaker on %s is in that state.\n", service)
			return nil
		case service.Status.StoreWipedAt != nil:
			fmt.Fprintf(out, "No breakers on %s since its store lost its data. Each returns when a client next uses it.\n", service)
			return nil
		default:
			fmt.Fprintf(out, "No breakers on %s yet. One appears when a client first uses it.\n", service)
			return nil
		}
		t := newTable(out)
		t.row("NAME", "STATE", "FOR", "CALLS", "FAILED", "REFUSED", "NEXT", "HEALTH", "WHY")
		for _, b := range breakers {
			w := state.Counts{Successes: b.Recent.Succeeded, Failures: b.Recent.Failed, Refused: b.Recent.Refused}
			t.row(b.Name, stateWords(&b), protocol.Roughly(b.Now.Sub(since(&b))), strconv.FormatInt(w.Volume(), 10),
				fmt.Sprintf("%.0f%%", w.Percent(w.Failures)), strconv.FormatInt(w.Refused, 10), next(&b), healthWords(&b), why(&b))
		}
		return t.flush()
	})
	cmd.Flags().StringVar(&inState, "state", "", "only closed, open or half_open breakers")
	cmd.Flags().BoolVar(&forced, "forced", false, "only breakers with an override")
	cmd.Flags().BoolVar(&edited, "edited", false, "list the live edits, with who made them and what they beat in the config file")
	offer(cmd, "state", string(state.Closed), string(state.Open), string(state.HalfOpen))
	return cmd
}

func printLiveEdits(out io.Writer, service *apiclient.Service, breakers []protocol.Breaker) error {
	if len(breakers) == 0 {
		fmt.Fprintf(out, "No such breaker on %s has a live edit.\n", service)
		return nil
	}
	t := newTable(out)
	t.row("NAME", "LIVE EDITS", "BEATS IN THE FILE", "EDITED", "WHY")
	for _, b := range breakers {
		e, at, why := b.LiveEdit, "-", "-"
		if !e.At.IsZero() {
			at, why = clock(e.At), strings.TrimSuffix(fmt.Sprintf("%.30s: %.60s", e.Actor, e.Reason), ": ")
		}
		t.row(b.Name, e.Policy.String(), cmp.Or(e.Beats.String(), "-"), at, why)
	}
	return t.flush()
}

// warnOfStatus tells of what would make a list misleading, or keep a message from on-call.
func warnOfStatus(cmd *cobra.Command, status *protocol.Status) {
	warnOfWipe(cmd, status)
	for _, receiver := range status.Receivers {
		if since := receiver.FailingSince; since != nil {
			warn(cmd, "notifications to %s have been failing since %s: %s", receiver.Name, clock(*since), receiver.Error)
		}
	}
	if status.PolicyWarning != "" {
		warn(cmd, "%s", status.PolicyWarning)
	}
}

func warnOfWipe(cmd *cobra.Command, status *protocol.Status) {
	if at := status.StoreWipedAt; at != nil {
		warn(cmd, "the store lost its data at %s, with any overrides and live edits", clock(*at))
	}
}

func badness(b *protocol.Breaker) float64 {
	return b.Badness(b.State, b.Override != nil)
}

// since is when an override began, or else the losses or an outage, which probes do not interrupt.
func since(b *protocol.Breaker) time.Time {
	if b.Override == nil && b.Health.Losing() {
		return b.LosingSince
	}
	if b.Override != nil || b.DownSince == nil {
		return b.Since
	}
	return *b.DownSince
}

func next(b *protocol.Breaker) string {
	words := nextByItself(b)
	if i := slices.IndexFunc(b.Upcoming, func(o protocol.Standing) bool { return o.Status == protocol.Upcoming }); i >= 0 {
		words += fmt.Sprintf("; forced %s in %s", b.Upcoming[i].State, protocol.Roughly(b.Upcoming[i].StartsAt.Sub(b.Now)))
	}
	return strings.TrimPrefix(words, "-; ")
}

func nextByItself(b *protocol.Breaker) string {
	switch {
	case b.Override != nil && b.Override.ExpiresAt == nil:
		return "never expires"
	case b.Override != nil:
		return "expires in " + protocol.Roughly(b.Override.ExpiresAt.Sub(b.Now))
	case isLimited(b) && b.NextProbe == 0:
		return fmt.Sprintf("held to %s/s of %s/s wanted", protocol.FormatRate(b.Adaptive.Limit), protocol.FormatRate(b.Adaptive.Demand))
	case b.State == state.Open, b.NextProbe > 0:
		return "probe in " + protocol.Roughly(state.Duration(b.NextProbe))
	case len(b.Probes.InFlight) > 0:
		return "probing"
	case b.State == state.HalfOpen:
		return "next call probes"
	}
	return "-"
}

func why(b *protocol.Breaker) string {
	switch {
	case b.Override != nil && b.Override.Standing != "":
		return fmt.Sprintf("%.30s: %.60s (standing, on %s)", b.Override.Actor, b.Override.Reason, b.Override.Match)
	case b.Override != nil:
		return fmt.Sprintf("%.30s: %.60s", b.Override.Actor, b.Override.Reason)
	case b.Health.Losing(), b.State != state.Closed:
		return fmt.Sprintf("%.140s", b.Answers.Why)
	case b.Window.Refusals[state.RefusedQuota] > 0 && rateLimit(b) > 0:
		return "at its rate_limit of " + rateLimit(b).String()
	case b.LiveEdit != nil && !b.LiveEdit.Beats.IsZero():
		return "a live edit beats the config file"
	}
	return "-"
}
