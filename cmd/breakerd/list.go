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
	var forced bool
	cmd := s.command(&cobra.Command{
		Use: "list [PATTERN...]", Short: "List breakers, worst first", SuggestFor: []string{"status"},
		Example: "  breakerd list\n  breakerd list 'stripe:*' --state open\n  breakerd list --forced -o json",
	}, func(cmd *cobra.Command, service *apiclient.Service, patterns []string) error {
		query := url.Values{"match": patterns}
		if inState != "" {
			query.Set("state", inState)
		}
		if forced {
			query.Set("forced", "true")
		}
		breakers, err := service.List(cmd.Context(), query)
		if err != nil {
			return err
		}
		// Otherwise a misspelt pattern would read as "nothing is open".
		if err := service.CheckPatterns(cmd.Context(), patterns); err != nil {
			return err
		}
		slices.SortStableFunc(breakers, func(a, b protocol.Breaker) int { return cmp.Compare(badness(&b), badness(&a)) })
		out := cmd.OutOrStdout()
		warnOfStatus(cmd.ErrOrStderr(), &service.Status)
		if s.json() {
			return printJSON(out, protocol.List{Breakers: breakers})
		}
		switch {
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
			// What shadow mode let through was not refused, and its failures are real.
			w, shadowed := b.Window.Counts, b.Window.Shadowed
			w.Add(state.Counts{Started: shadowed.Refused, Refused: -shadowed.Refused, Successes: shadowed.Successes, Failures: shadowed.Failures})
			t.row(b.Name, stateWords(&b), protocol.Roughly(b.Now.Sub(since(&b))), strconv.FormatInt(w.Volume(), 10),
				fmt.Sprintf("%.0f%%", w.Percent(w.Failures)), strconv.FormatInt(w.Refused, 10), next(&b), healthWords(&b), why(&b))
		}
		return t.flush()
	})
	cmd.Flags().StringVar(&inState, "state", "", "only closed, open or half_open breakers")
	cmd.Flags().BoolVar(&forced, "forced", false, "only breakers with an override")
	offer(cmd, "state", string(state.Closed), string(state.Open), string(state.HalfOpen))
	return cmd
}

// warnOfStatus tells of what would make a list misleading, or keep a message from on-call.
func warnOfStatus(out io.Writer, status *protocol.Status) {
	if at := status.StoreWipedAt; at != nil {
		printError(out, fmt.Errorf("warning: the store lost its data at %s, with any overrides and live edits", clock(*at)))
	}
	for _, receiver := range status.Receivers {
		if since := receiver.FailingSince; since != nil {
			printError(out, fmt.Errorf("warning: notifications to %s have been failing since %s: %s", receiver.Name, clock(*since), receiver.Error))
		}
	}
}

func badness(b *protocol.Breaker) float64 {
	return b.Badness(b.State, b.Override != nil, b.Window.Counts)
}

// since is when an override began, or else an outage, which probes do not interrupt.
func since(b *protocol.Breaker) time.Time {
	if b.Override != nil || b.DownSince == nil {
		return b.Since
	}
	return *b.DownSince
}

func next(b *protocol.Breaker) string {
	switch {
	case b.Override != nil && b.Override.ExpiresAt == nil:
		return "never expires"
	case b.Override != nil:
		return "expires in " + protocol.Roughly(b.Override.ExpiresAt.Sub(b.Now))
	case b.State == state.Open:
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
	case b.Override != nil:
		return fmt.Sprintf("%.30s: %.60s", b.Override.Actor, b.Override.Reason)
	case b.Trip != nil:
		return fmt.Sprintf("%.90s", b.Trip.Summary)
	case b.Trouble != "":
		first, _, _ := strings.Cut(b.Explanation, ". ")
		return fmt.Sprintf("%.90s", first)
	}
	return "-"
}
