package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

func deleteCommand(s *session) *cobra.Command {
	a := &action{method: http.MethodDelete, verb: "Delete", report: func(before, _ *protocol.Breaker) string {
		if before.LiveEdit != nil {
			return "deleted, with its history and its live edits " + before.LiveEdit.Policy.String()
		}
		return "deleted, with its history"
	}}
	cmd := s.command(&cobra.Command{
		Use: "delete NAME|PATTERN", Short: "Forget a breaker, with its history and live edits", Args: takes(1, 1), SuggestFor: []string{"rm", "remove"},
		Long:    "Forget a breaker, with its history and live edits. Its incidents stay. It comes back, closed, if a client still uses it.",
		Example: "  breakerd delete old-service --reason retired\n  breakerd delete 'test:*'",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		return a.run(cmd, s, service, args[0], wire.JSON(a.Attribution))
	})
	a.addFlags(cmd)
	return cmd
}
