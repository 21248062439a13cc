package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

func forceCommand(s *session, to string) *cobra.Command {
	var duration, at string
	var standing bool
	a := &action{method: http.MethodPut, route: "/override", verb: "Force " + to, endsOverride: true, report: func(_, after *protocol.Breaker) string {
		if after.Override == nil {
			return "forced " + to + ", and the override has already ended"
		}
		return fmt.Sprintf("forced %s by %s; %s", to, after.Override.Actor, expiry(after))
	}}
	effect := map[string]string{"open": "Refuse every call", "closed": "Admit every call"}[to]
	cmd := s.command(&cobra.Command{
		Use: "force-" + to + " NAME|PATTERN --reason TEXT", Short: effect + ", whatever the rules say", Args: takes(1, 1),
		SuggestFor: []string{to},
		Long: effect + ", on every instance, until the override expires or is released.\nRepeating the command renews the override.\n" +
			"A pattern covers the breakers that exist now; with --standing or --at it also covers names that appear later.",
		Example: fmt.Sprintf("  breakerd force-%s stripe --reason \"maintenance\" --for 30m\n"+
			"  breakerd force-%[1]s 'stripe:*' --reason \"incident\" --for forever\n"+
			"  breakerd force-%[1]s 'webhooks:*' --standing --reason \"incident\"\n"+
			"  breakerd force-%[1]s db --at \"tomorrow 02:00\" --for 2h --reason \"upgrade\"", to),
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		if strings.TrimSpace(a.Reason) == "" {
			return errors.New(`forcing needs a reason, for whoever finds the override; add --reason "..."`)
		}
		if duration == "" {
			return errors.New("--for is empty; give a duration such as 30m, or forever")
		}
		request := protocol.OverrideRequest{State: to, Duration: duration, Attribution: a.Attribution}
		if standing || cmd.Flag("at").Changed {
			return setStanding(cmd, s, service, protocol.StandingRequest{Match: args[0], StartsAt: at, OverrideRequest: request}, a)
		}
		err := a.run(cmd, s, service, args[0], wire.JSON(request))
		if err == nil && isPattern(args[0]) {
			warn(cmd, "names that first appear later are not covered; to cover them, use --standing")
		}
		return err
	})
	a.addFlags(cmd)
	a.addCreateFlag(cmd)
	cmd.Flags().StringVar(&duration, "for", "1h", "how long: a `duration` such as 30m, or forever")
	cmd.Flags().BoolVar(&standing, "standing", false, "also cover names that appear later; breakerd overrides lists and ends these")
	cmd.Flags().StringVar(&at, "at", "", "start at a `time` such as 'tomorrow 02:00', '2027-01-31 02:00 UTC' or 'in 2h'; implies --standing")
	return cmd
}
