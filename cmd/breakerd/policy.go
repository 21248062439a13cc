package main

import (
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

func policyCommand(s *session) *cobra.Command {
	var clearAll bool
	a := &action{method: http.MethodPatch, route: "/policy", verb: "Edit the policy of", report: liveEdits}
	cmd := s.command(&cobra.Command{
		Use: "policy NAME|PATTERN [FIELD=VALUE...]", Short: "Show a breaker's policy, or edit it live", Args: takes(1, math.MaxInt),
		Long: "With a name alone, show each field and where its value comes from.\n" +
			"Live edits beat the config file and the code, and stay until they are cleared.\n" +
			"A field that only window mode reads, such as cooldown, chooses that mode unless adaptive is set.",
		Example: `  breakerd policy stripe
  breakerd policy stripe failure_percent=30
  breakerd policy stripe rate_limit=20/s max_wait=2s
  breakerd policy stripe max_wait=null      clear one live edit
  breakerd policy 'stripe:*' --clear        clear them all`,
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		if len(args) == 1 && !clearAll {
			return showPolicy(cmd, s, service, args[0])
		}
		var patch state.Patch
		for _, setting := range args[1:] {
			field, value, ok := strings.Cut(setting, "=")
			if !ok {
				return fmt.Errorf("%q is not FIELD=VALUE; usage: %s", setting, cmd.UseLine())
			}
			if err := patch.Add(field, value); err != nil {
				return err
			}
		}
		if clearAll {
			a.method = http.MethodPut
		}
		a.query = url.Values{"actor": {a.Actor}, "reason": {a.Reason}}
		err := a.run(cmd, s, service, args[0], wire.JSON(patch))
		if err == nil && isPattern(args[0]) && !patch.Set.IsZero() {
			warn(cmd, "names that first appear later are not edited; to cover them, put the policy in the config file")
		}
		return err
	})
	names := cmd.ValidArgsFunction
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) (fields []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			return names(cmd, args, typed)
		}
		for field := range state.NumFields {
			fields = append(fields, field.String()+"=")
		}
		return fields, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	a.addFlags(cmd)
	a.addCreateFlag(cmd)
	cmd.Flags().BoolVar(&clearAll, "clear", false, "drop all earlier live edits")
	return cmd
}

func liveEdits(before, b *protocol.Breaker) string {
	var edits, ignored []string
	for field, value := range b.Policy.All() {
		if b.Sources[field.String()] == "live" {
			edits = append(edits, field.String()+"="+field.Format(value))
			if b.Adaptive != nil && slices.Contains(b.Adaptive.Ignored, field.String()) {
				ignored = append(ignored, field.String())
			}
		}
	}
	text := "no live edits"
	if len(edits) > 0 {
		text = "live edits " + strings.Join(edits, " ")
	}
	switch created := before.Mode == ""; {
	case created && b.Adaptive == nil:
		text += fmt.Sprintf("; the mode is %s: %s", b.Mode, b.ModeReason)
	case !created && before.Mode != b.Mode:
		text += fmt.Sprintf("; the mode is now %s, not %s: %s", b.Mode, before.Mode, b.ModeReason)
	}
	if len(ignored) > 0 {
		text += "; adaptive mode ignores " + strings.Join(ignored, ", ")
	}
	return text
}

func showPolicy(cmd *cobra.Command, s *session, service *apiclient.Service, name string) error {
	b, err := service.Get(cmd.Context(), name)
	if err != nil {
		return err
	}
	if s.json() {
		return printJSON(cmd.OutOrStdout(), b)
	}
	t := newTable(cmd.OutOrStdout())
	t.row("FIELD", "VALUE", "SOURCE")
	for field, value := range b.Policy.All() {
		text := field.Format(value)
		if value == 0 {
			text = "off"
		}
		source := b.Sources[field.String()]
		if a := b.Adaptive; a != nil && slices.Contains(a.Ignored, field.String()) {
			source += " (ignored in adaptive mode)"
		} else if a != nil && field == state.HangAfter && value == 0 {
			source += "; a call is stuck after " + state.FormatDuration(a.HangAfter)
		}
		t.row(field.String(), text, source)
	}
	err = t.flush()
	fmt.Fprintf(cmd.OutOrStdout(), "\nThe mode is %s: %s.\nNote: %s.\n", b.Mode, b.ModeReason, unseenFields)
	return err
}
