package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/state"
)

func checkConfigCommand(s *session) *cobra.Command {
	var skipSecrets bool
	cmd := &cobra.Command{
		Use: "check-config FILE", Short: "Check a config file, without a server", Args: takes(1, 1),
		Example: `  breakerd check-config breakerd.yaml
  breakerd check-config breakerd.yaml -o json             what was understood, less the secrets
  breakerd check-config breakerd.yaml --skip-secrets      where the secrets' files are missing, as in CI`,
		RunE: func(cmd *cobra.Command, args []string) error {
			loaded, err := config.LoadWithoutSecrets(args[0])
			if !skipSecrets {
				fineOtherwise := err == nil
				if loaded, err = config.Load(args[0]); err != nil && fineOtherwise {
					return fmt.Errorf("%w\nThe rest is valid. --skip-secrets leaves the files of secrets unread", err)
				}
			}
			if err != nil {
				return err
			}
			for _, warning := range loaded.Warnings {
				warn(cmd, "%s", warning)
			}
			if s.json() {
				return printJSON(cmd.OutOrStdout(), describeConfig(loaded))
			}
			counts := fmt.Sprintf("Policies: %d. Tokens: %d.", len(loaded.Policies), len(loaded.Tokens))
			if len(loaded.Receivers) > 0 {
				counts += fmt.Sprintf(" Receivers: %d.", len(loaded.Receivers))
			}
			if skipSecrets {
				counts += " The files of secrets were not read."
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is valid. %s\n", plain(args[0]), counts)
			return nil
		},
	}
	cmd.Flags().BoolVar(&skipSecrets, "skip-secrets", false, "do not read token_file, url_file and secret_file")
	return cmd
}

type checkedConfig struct {
	Policies state.FilePolicies        `json:"policies"`
	Tokens   map[string]config.Role    `json:"tokens"`
	Scopes   map[string]state.Patterns `json:"token_scopes,omitempty"`
	Notify   []checkedReceiver         `json:"notify,omitempty"`
}

type checkedReceiver struct {
	Name      string         `json:"name"`
	Format    config.Format  `json:"format"`
	Match     state.Patterns `json:"match,omitempty"`
	After     string         `json:"after"`
	HasSecret bool           `json:"has_secret"`
}

func describeConfig(loaded *config.Config) checkedConfig {
	checked := checkedConfig{Policies: loaded.Policies, Tokens: map[string]config.Role{}, Scopes: map[string]state.Patterns{}}
	for _, token := range loaded.Tokens {
		if checked.Tokens[token.Name] = token.Role; len(token.Match) > 0 {
			checked.Scopes[token.Name] = token.Match
		}
	}
	for _, r := range loaded.Receivers {
		checked.Notify = append(checked.Notify, checkedReceiver{r.Name, r.Format, r.Match, state.FormatDuration(r.After.Milliseconds()), r.Secret != nil})
	}
	return checked
}
