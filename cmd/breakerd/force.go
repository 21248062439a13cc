package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
)

func forceCommand(s *session, to string) *cobra.Command {
	var duration string
	a := &action{method: http.MethodPut, route: "/override", report: func(_, after *protocol.Breaker) string {
		if after.Override == nil {
			return "forced " + to + ", and the override has already ended"
		}
		return fmt.Sprintf("forced %s by %s; %s", to, after.Override.Actor, expiry(after))
	}}
	effect := map[string]string{"open": "Refuse every call", "closed": "Admit every call"}[to]
	cmd := s.command(&cobra.Command{
		Use: "force-" + to + " NAME|PATTERN --reason TEXT", Short: effect + ", whatever the rules say", Args: takes(1, 1),
		SuggestFor: []string{to},
		Long:       effect + ", on every instance, until the override expires or is released.\nRepeating the command renews the override.",
		Example: fmt.Sprintf("  breakerd force-%s stripe --reason \"maintenance\" --for 30m\n"+
			"  breakerd force-%[1]s 'stripe:*' --reason \"incident\" --for forever", to),
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		if strings.TrimSpace(a.Reason) == "" {
			return errors.New(`forcing needs a reason, for whoever finds the override; add --reason "..."`)
		}
		if duration == "" {
			return errors.New("--for is empty; give a duration such as 30m, or forever")
		}
		return a.run(cmd, s, service, args[0], protocol.JSON(protocol.OverrideRequest{State: to, Duration: duration, Attribution: a.Attribution}))
	})
	a.addFlags(cmd)
	a.addCreateFlag(cmd)
	cmd.Flags().StringVar(&duration, "for", "1h", "how long: a `duration` such as 30m, or forever")
	return cmd
}
