package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
)

func notifyCommand(s *session) *cobra.Command {
	cmd := s.command(&cobra.Command{
		Use: "notify", Short: "List the receivers of notifications, or test one",
		Example: "  breakerd notify\n  breakerd notify test on-call",
		Args:    takesSubcommand("to send a sample, use `%s test NAME`"),
	}, func(cmd *cobra.Command, service *apiclient.Service, _ []string) error {
		out, receivers := cmd.OutOrStdout(), service.Status.Receivers
		switch {
		case s.json():
			return printJSON(out, map[string][]protocol.Receiver{"notify": append([]protocol.Receiver{}, receivers...)})
		case len(receivers) == 0 && len(service.Status.Match) > 0:
			return fmt.Errorf("the token is limited to %s, so it cannot see the receivers", service.Status.Match)
		case len(receivers) == 0:
			fmt.Fprintf(out, "No receivers on %s. They go under notify in its --config file.\n", service)
			return nil
		}
		t := newTable(out)
		t.row("NAME", "FORMAT", "WAITING", "DELIVERY")
		for _, r := range receivers {
			delivery := "ok"
			if r.FailingSince != nil {
				delivery = "FAILING since " + clock(*r.FailingSince) + ": " + r.Error
			}
			t.row(r.Name, r.Format, strconv.Itoa(r.Pending), delivery)
		}
		return t.flush()
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.AddCommand(notifyTestCommand(s))
	return cmd
}

func notifyTestCommand(s *session) *cobra.Command {
	cmd := s.command(&cobra.Command{
		Use: "test NAME", Short: "Have the server send a sample to one receiver", Args: takes(1, 1),
		Long:    "Have the server send a sample to one receiver. On PagerDuty that opens a real alert, which you resolve there.",
		Example: "  breakerd notify test on-call",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		receiver, err := apiclient.Do[protocol.Receiver](cmd.Context(), service, http.MethodPost, "/v1/notify/"+url.PathEscape(args[0])+"/test", nil)
		if err != nil {
			return err
		} else if s.json() {
			return printJSON(cmd.OutOrStdout(), receiver)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s (%s) took a sample from %s.\n", plain(receiver.Name), plain(receiver.Format), service)
		return nil
	})
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if service, err := s.dial(cmd); err == nil && len(args) == 0 {
			for _, r := range service.Status.Receivers {
				names = append(names, cobra.CompletionWithDesc(r.Name, r.Format))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}
