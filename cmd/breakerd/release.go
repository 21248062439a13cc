package main

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

func releaseCommand(s *session) *cobra.Command {
	a := &action{method: http.MethodDelete, route: "/override", verb: "Release", endsOverride: true, report: func(before, after *protocol.Breaker) string {
		switch {
		case before.Override == nil && after.Override == nil, after.Unchanged:
			return "had no override, and is " + spoken(after.State)
		case after.Override != nil:
			return fmt.Sprintf("released, and is now forced %s by the standing override on %s", after.State, after.Override.Match)
		}
		return "released, and is now " + spoken(after.State)
	}}
	cmd := s.command(&cobra.Command{
		Use: "release NAME|PATTERN", Short: "End an override", Args: takes(1, 1), SuggestFor: []string{"unforce", "clear"},
		Long: "End an override. A breaker that was forced open probes first; one that was forced closed starts empty.\n" +
			"A standing override is ended with `breakerd overrides end`.",
		Example: "  breakerd release stripe --reason \"maintenance is over\"\n  breakerd release 'stripe:*'",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		return a.run(cmd, s, service, args[0], wire.JSON(a.Attribution))
	})
	a.addFlags(cmd)
	return cmd
}
