package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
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
			if len(o.BeatenBy) > 0 {
				status += ", yields to " + strings.Join(o.BeatenBy, ", ")
			}
			if o.ImportedBy != "" {
				why += fmt.Sprintf("; imported by %.60s", o.ImportedBy)
			}
			if o.Ended != nil {
				ends, why = clock(o.Ended.At), why+strings.TrimSuffix(fmt.Sprintf("; ended by %.30s: %.60s", o.Ended.Actor, o.Ended.Reason), ": ")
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
		o, err := apiclient.Do[protocol.Standing](cmd.Context(), service, http.MethodDelete, "/v1/overrides/"+url.PathEscape(id), wire.JSON(by))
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
