package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/when"
)

func overridesCommand(s *session) *cobra.Command {
	var all bool
	cmd := s.command(&cobra.Command{
		Use: "overrides", Short: "List the standing and scheduled overrides, or end one", Args: takesSubcommand("to end one, use `%s end ID`"),
		Long:    "List the standing and scheduled overrides. `breakerd list --forced` lists the breakers that are forced now.",
		Example: "  breakerd overrides\n  breakerd overrides --all      with those that are over\n  breakerd overrides end 'webhooks:*'",
	}, func(cmd *cobra.Command, service *apiclient.Service, _ []string) error {
		list, err := listStandings(cmd, service, all)
		switch out := cmd.OutOrStdout(); {
		case err != nil:
			return err
		case s.json():
			return printJSON(out, list)
		case len(list.Overrides) == 0:
			fmt.Fprintf(out, "No standing or scheduled overrides on %s. `breakerd list --forced` shows breakers' own.\n", service)
			return nil
		}
		t := newTable(cmd.OutOrStdout())
		t.row("ID", "MATCH", "FORCED", "STATUS", "STARTS", "ENDS", "WHY")
		for _, o := range list.Overrides {
			status, ends, why := string(o.Status), "never", fmt.Sprintf("%.30s: %.60s", o.Actor, o.Reason)
			if o.Status == protocol.Upcoming {
				status = "in " + protocol.Roughly(o.StartsAt.Sub(list.Now))
			}
			if o.Ended != nil {
				ends, why = clock(o.Ended.At), why+fmt.Sprintf("; ended by %.30s", o.Ended.Actor)
			} else if o.ExpiresAt != nil {
				ends = clock(*o.ExpiresAt)
			}
			t.row(o.ID, string(o.Match), string(o.State), status, clock(o.StartsAt), ends, why)
		}
		return t.flush()
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().BoolVar(&all, "all", false, "also those that have expired or were ended in the last 30 days")
	cmd.AddCommand(endOverrideCommand(s))
	return cmd
}

func listStandings(cmd *cobra.Command, service *apiclient.Service, all bool) (protocol.Standings, error) {
	if err := service.Needs("standing overrides"); err != nil {
		return protocol.Standings{}, err
	}
	return apiclient.Do[protocol.Standings](cmd.Context(), service, http.MethodGet, "/v1/overrides?all="+strconv.FormatBool(all), nil)
}

func endOverrideCommand(s *session) *cobra.Command {
	var by protocol.Attribution
	cmd := s.command(&cobra.Command{
		Use: "end ID|PATTERN", Short: "End a standing override, or cancel one that has yet to start", Args: takes(1, 1),
		Example: "  breakerd overrides end k7q2mx4ba5 --reason \"fixed\"\n  breakerd overrides end 'webhooks:*'      if just one has that pattern",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		id, err := findStanding(cmd, service, args[0])
		if err = cmp.Or(checkAttribution(by), err); err != nil {
			return err
		}
		o, err := apiclient.Do[protocol.Standing](cmd.Context(), service, http.MethodDelete, "/v1/overrides/"+url.PathEscape(id), protocol.JSON(by))
		result := "ended"
		switch {
		case err != nil:
			return err
		case s.json():
			return printJSON(cmd.OutOrStdout(), o)
		case o.Unchanged && o.Ended != nil:
			result = fmt.Sprintf("had already been ended by %s at %s", o.Ended.Actor, clock(o.Ended.At))
		case o.Unchanged:
			result = "had already expired"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s\nOn %s.\n", plain(fmt.Sprintf("%s: the standing override %s %s. It was %s", o.Match, o.ID, result, o.Summary)), service)
		return nil
	})
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		if service, err := s.dial(cmd); err == nil && len(args) == 0 {
			list, _ := listStandings(cmd, service, false)
			for _, o := range list.Overrides {
				ids = append(ids, cobra.CompletionWithDesc(o.ID, string(o.Match)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
	addAttributionFlags(cmd, &by)
	return cmd
}

// findStanding returns the id that a person means.
func findStanding(cmd *cobra.Command, service *apiclient.Service, text string) (string, error) {
	list, err := listStandings(cmd, service, true)
	var ids []string
	for _, o := range list.Overrides {
		if strings.EqualFold(o.ID, text) {
			return o.ID, nil
		} else if string(o.Match) == text && (o.Status == protocol.Active || o.Status == protocol.Upcoming) {
			ids = append(ids, o.ID)
		}
	}
	switch {
	case err != nil:
		return "", err
	case len(ids) == 0:
		return "", fmt.Errorf("no standing override on %s has the id or the pattern %.200q; see `breakerd overrides`", service, text)
	case len(ids) > 1:
		return "", fmt.Errorf("%d standing overrides have the pattern %s; give one of their ids: %s", len(ids), text, strings.Join(ids, ", "))
	}
	return ids[0], nil
}

// setStanding is force-open and force-closed with --standing or --at.
func setStanding(cmd *cobra.Command, s *session, service *apiclient.Service, request protocol.StandingRequest, a *action) error {
	_, err := state.ParsePattern(request.Match)
	if err = cmp.Or(err, checkAttribution(a.Attribution), service.Needs("standing overrides")); err != nil {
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
	o, err := apiclient.Do[protocol.Standing](cmd.Context(), service, http.MethodPost, "/v1/overrides", protocol.JSON(request))
	if err != nil {
		return err
	} else if covered == 0 {
		warn(cmd, "no breaker matches %s yet; check the spelling with `breakerd list`", request.Match)
	}
	if s.json() {
		return printJSON(cmd.OutOrStdout(), o)
	}
	return printNewStanding(cmd, service, &o, zone, covered)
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
	t.row("Covers", protocol.Plural(covered, "breaker")+" now and any that appear later, but for those with an override of their own")
	t.row("Server", service.String())
	t.row("Undo", "breakerd overrides end "+o.ID)
	return t.flush()
}
