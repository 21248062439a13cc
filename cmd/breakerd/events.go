package main

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
)

func eventsCommand(s *session) *cobra.Command {
	return s.command(&cobra.Command{
		Use: "events NAME", Short: "Show a breaker's history, newest first", Args: takes(1, 1), SuggestFor: []string{"history", "log"},
		Example: "  breakerd events stripe",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		path, err := apiclient.Path(args[0], "/events")
		if err != nil {
			return err
		}
		history, err := apiclient.Do[protocol.Events](cmd.Context(), service, http.MethodGet, path, nil)
		out := cmd.OutOrStdout()
		switch {
		case err != nil:
			return err
		case s.json():
			return printJSON(out, history)
		case len(history.Events) == 0:
			fmt.Fprintf(out, "Nothing has happened to %s yet.\n", args[0])
			return nil
		}
		t := newTable(out)
		t.row("TIME", "FROM", "TO", "WHAT HAPPENED")
		for _, e := range history.Events {
			if e.Token != "" {
				e.Summary += " (token " + e.Token + ")"
			}
			t.row(clock(e.At), spoken(e.From), spoken(e.To), e.Summary)
		}
		return t.flush()
	})
}
