package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

func resetCommand(s *session) *cobra.Command {
	a := &action{method: http.MethodPost, route: "/reset", verb: "Reset", report: func(before, _ *protocol.Breaker) string {
		return "was " + spoken(before.State) + ", and is now closed and empty"
	}}
	cmd := s.command(&cobra.Command{
		Use: "reset NAME|PATTERN", Short: "Close a breaker at once and empty its window", Args: takes(1, 1),
		Long:    "Close a breaker at once, with no probe and no ramp, and empty its window. The rules still apply afterwards.",
		Example: "  breakerd reset stripe --reason \"fixed upstream\"",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		return a.run(cmd, s, service, args[0], wire.JSON(a.Attribution))
	})
	a.addFlags(cmd)
	return cmd
}
