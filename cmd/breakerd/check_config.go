package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/state"
)

func checkConfigCommand(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "check-config FILE", Short: "Check a config file, without a server", Args: takes(1, 1),
		Example: "  breakerd check-config breakerd.yaml\n  breakerd check-config breakerd.yaml -o json      what was understood, less the secrets",
		RunE: func(cmd *cobra.Command, args []string) error {
			loaded, err := config.Load(args[0])
			if err != nil {
				return err
			}
			if !s.json() {
				counts := fmt.Sprintf("Policies: %d. Tokens: %d.", len(loaded.Policies), len(loaded.Tokens))
				if len(loaded.Receivers) > 0 {
					counts += fmt.Sprintf(" Receivers: %d.", len(loaded.Receivers))
				}
				fmt.Fprintf(cmd.OutOrStdout(), "%s is valid. %s\n", plain(args[0]), counts)
				return nil
			}
			roles := map[string]config.Role{}
			for _, token := range loaded.Tokens {
				roles[token.Name] = token.Role
			}
			return printJSON(cmd.OutOrStdout(), struct {
				Policies state.FilePolicies     `json:"policies"`
				Tokens   map[string]config.Role `json:"tokens"`
				Notify   []checkedReceiver      `json:"notify,omitempty"`
			}{loaded.Policies, roles, checkedReceivers(loaded)})
		},
	}
}

type checkedReceiver struct {
	Name      string         `json:"name"`
	Format    config.Format  `json:"format"`
	Match     state.Patterns `json:"match,omitempty"`
	After     string         `json:"after"`
	HasSecret bool           `json:"has_secret"`
}

func checkedReceivers(loaded *config.Config) (checked []checkedReceiver) {
	for _, r := range loaded.Receivers {
		checked = append(checked, checkedReceiver{r.Name, r.Format, r.Match, state.FormatDuration(r.After.Milliseconds()), r.Secret != nil})
	}
	return checked
}
