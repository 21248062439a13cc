package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

func incidentsCommand(s *session) *cobra.Command {
	var id string
	var limit int
	cmd := s.command(&cobra.Command{
		Use: "incidents [PATTERN...]", Short: "List the times that calls were lost, newest first",
		Example: "  breakerd incidents\n  breakerd incidents 'stripe:*' -o json\n  breakerd incidents --id mjm3x1k0-r6wd3h      a summary for a post-mortem",
	}, func(cmd *cobra.Command, service *apiclient.Service, patterns []string) error {
		out := cmd.OutOrStdout()
		if cmd.Flag("id").Changed {
			return showIncident(cmd, s, service, id)
		}
		query := url.Values{"match": patterns, "limit": {strconv.Itoa(limit)}}
		page, err := apiclient.Do[protocol.Incidents](cmd.Context(), service, http.MethodGet, "/v1/incidents?"+query.Encode(), nil)
		if err == nil && len(page.Incidents) == 0 {
			// Otherwise a misspelt pattern would read as "nothing happened".
			err = service.CheckPatterns(cmd.Context(), patterns)
		}
		switch {
		case err != nil:
			return err
		case s.json():
			return printJSON(out, page)
		case len(page.Incidents) == 0:
			fmt.Fprintf(out, "No incidents on %s in the last 30 days.\n", service)
			return nil
		}
		return printIncidents(out, page)
	})
	cmd.Flags().StringVar(&id, "id", "", "print one incident's summary")
	cmd.Flags().IntVar(&limit, "limit", 100, "the most incidents to list, up to 1000")
	return cmd
}

func printIncidents(out io.Writer, page protocol.Incidents) error {
	t := newTable(out)
	t.row("ID", "BREAKER", "STARTED", "FOR", "WORST", "CAUSE", "FAILED", "REFUSED", "KINDS")
	for _, i := range page.Incidents {
		length, worst := protocol.Roughly(state.Duration(i.Duration)), string(i.Health)
		if i.EndedAt == nil {
			length += ", ONGOING"
		}
		if i.Shadow {
			worst += " (shadow)"
		}
		cause := string(i.Cause)
		if i.Cause == protocol.Throttled { // on-call would look for 429s
			cause = "limited"
		}
		t.row(i.ID, i.Breaker, clock(i.StartedAt), length, worst, cause,
			strconv.FormatInt(i.Failed, 10), strconv.FormatInt(i.Refused, 10), cmp.Or(i.Kinds.String(), "-"))
	}
	err := t.flush()
	if page.Next != "" {
		fmt.Fprintln(out, "There are older ones. Raise --limit, or give a pattern.")
	}
	return err
}

func showIncident(cmd *cobra.Command, s *session, service *apiclient.Service, id string) error {
	if id == "" || len(cmd.Flags().Args()) > 0 {
		return fmt.Errorf("--id takes an id from `%s`, and no pattern", cmd.CommandPath())
	}
	incident, err := apiclient.Do[protocol.Incident](cmd.Context(), service, http.MethodGet, "/v1/incidents/"+url.PathEscape(id), nil)
	if err != nil {
		return err
	} else if s.json() {
		return printJSON(cmd.OutOrStdout(), incident)
	}
	for line := range strings.SplitSeq(incident.Summary, "\n") {
		fmt.Fprintln(cmd.OutOrStdout(), plain(line))
	}
	return nil
}
