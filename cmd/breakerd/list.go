package main

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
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
		if s.json() {
			return printJSON(out, protocol.List{Breakers: breakers})
		}
		if len(breakers) == 0 && (inState != "" || forced) {
			fmt.Fprintf(out, "No breaker on %s is in that state.\n", service)
			return nil
		} else if len(breakers) == 0 {
			fmt.Fprintf(out, "No breakers on %s yet. One appears when a client first uses it.\n", service)
			return nil
		}
		t := newTable(out)
		t.row("NAME", "STATE", "FOR", "CALLS", "FAILED", "REFUSED", "NEXT", "WHY")
		for _, b := range breakers {
			t.row(b.Name, stateWords(&b), protocol.Roughly(b.Now.Sub(since(&b))), strconv.FormatInt(b.Window.Volume(), 10),
				fmt.Sprintf("%.0f%%", b.Window.FailurePercent), strconv.FormatInt(b.Window.Refused, 10), next(&b), why(&b))
		}
		return t.flush()
	})
	cmd.Flags().StringVar(&inState, "state", "", "only closed, open or half_open breakers")
	cmd.Flags().BoolVar(&forced, "forced", false, "only breakers with an override")
	offer(cmd, "state", string(state.Closed), string(state.Open), string(state.HalfOpen))
	return cmd
}

func badness(b *protocol.Breaker) float64 {
	return protocol.Badness(b.State, b.Override != nil, b.Window.Counts)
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
	if b.Override != nil {
		return fmt.Sprintf("%.30s: %.60s", b.Override.Actor, b.Override.Reason)
	} else if b.Trip != nil {
		return fmt.Sprintf("%.90s", b.Trip.Summary)
	}
	return "-"
}
