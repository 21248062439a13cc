package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/when"
	"github.com/breakerd/breakerd/internal/wire"
)

// setStanding is force-open and force-closed with --standing or --at.
func setStanding(cmd *cobra.Command, s *session, service *apiclient.Service, request protocol.StandingRequest, a *action) error {
	_, err := state.ParsePattern(request.Match)
	if err = cmp.Or(err, checkAttribution(a.Attribution)); err != nil {
		return err
	} else if cmd.Flag("if-match").Changed {
		return errors.New("--if-match is for one breaker's own override, and cannot go with --standing or --at")
	}
	zone, starting := time.Local, "from now"
	if cmd.Flag("at").Changed {
		start, err := when.Parse(request.StartsAt, time.Now(), time.Local)
		if err != nil {
			return fmt.Errorf("--at: %w", err)
		}
		// "in 2h" is left to the store's clock.
		if zone, starting = start.Location(), "from "+protocol.Dated(start); !when.IsRelative(request.StartsAt) {
			request.StartsAt = start.Format(time.RFC3339Nano)
		}
	}
	covered, err := service.CountMatches(cmd.Context(), request.Match)
	if err != nil {
		return err
	}
	if isPattern(request.Match) && !a.yes && atTerminal() {
		question := fmt.Sprintf("%s %s, and any that appear later, %s, on %s?", a.verb, protocol.Plural(covered, "breaker"), starting, service)
		if err := confirm(cmd, nil, question); err != nil {
			return err
		}
	}
	// These are read first, since afterwards every match is forced. One page keeps an emergency from waiting.
	forced, err := apiclient.Do[protocol.List](cmd.Context(), service, http.MethodGet, "/v1/breakers?forced=true&match="+url.QueryEscape(request.Match), nil)
	if err != nil {
		return err
	}
	o, err := apiclient.Do[protocol.Standing](cmd.Context(), service, http.MethodPost, "/v1/overrides", wire.JSON(request))
	if err != nil {
		return err
	} else if covered == 0 {
		warn(cmd, "no breaker matches %s yet; check the spelling with `breakerd list`", request.Match)
	}
	warnOfWinners(cmd, service, &o, forced.Breakers)
	if s.json() {
		return printJSON(cmd.OutOrStdout(), o)
	}
	return printNewStanding(cmd, service, &o, zone, covered)
}

// warnOfWinners names the overrides that will keep a new one from having its way.
func warnOfWinners(cmd *cobra.Command, service *apiclient.Service, o *protocol.Standing, forced []protocol.Breaker) {
	if len(o.BeatenBy) > 0 {
		list, _ := listStandings(cmd, service, false) // the override is set, so a failure here must not say otherwise
		for _, winner := range list.Overrides {
			if slices.Contains(o.BeatenBy, winner.ID) {
				warn(cmd, "on %s it yields to the standing override %s, %s", winner.Match, winner.ID, winner.Summary)
			}
		}
	}
	forced = slices.DeleteFunc(forced, func(b protocol.Breaker) bool {
		own := b.Override
		return own == nil || own.Standing != "" || own.State == o.State || own.ExpiresAt != nil && own.ExpiresAt.Before(o.StartsAt)
	})
	const mostNamed = 5
	for _, b := range forced[:min(len(forced), mostNamed)] {
		warn(cmd, "on %s it yields to that breaker's own override, forced %s by %s: %s", b.Name, b.Override.State, b.Override.Actor, b.Override.Reason)
	}
	if len(forced) > mostNamed {
		warn(cmd, "it yields on more breakers too; see `breakerd list --forced`")
	}
}

func printNewStanding(cmd *cobra.Command, service *apiclient.Service, o *protocol.Standing, zone *time.Location, covered int64) error {
	both := func(t time.Time) string {
		if _, offset := t.In(zone).Zone(); offset != 0 {
			return fmt.Sprintf("%s (%s)", protocol.Dated(t.In(zone)), protocol.Dated(t.UTC()))
		}
		return protocol.Dated(t.In(zone))
	}
	starts, ends := both(o.StartsAt), "never"
	if o.Status == protocol.Upcoming {
		starts += ", in " + protocol.Roughly(o.StartsAt.Sub(o.At))
	}
	if o.ExpiresAt != nil {
		ends = both(*o.ExpiresAt)
	}
	t := newTable(cmd.OutOrStdout())
	t.row(fmt.Sprintf("%s: standing override %s, forced %s by %s", o.Match, o.ID, o.State, o.Actor))
	t.row("Starts", starts)
	t.row("Ends", ends)
	t.row("Covers", protocol.Plural(covered, "breaker")+" now and any that appear later, unless another override wins")
	t.row("Server", service.String())
	t.row("Undo", "breakerd overrides end "+o.ID)
	return t.flush()
}
