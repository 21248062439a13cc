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
				fmt.Fprintf(cmd.OutOrStdout(), "%s is valid. Policies: %d. Tokens: %d.\n", plain(args[0]), len(loaded.Policies), len(loaded.Tokens))
				return nil
			}
			roles := map[string]config.Role{}
			for _, token := range loaded.Tokens {
				roles[token.Name] = token.Role
			}
			return printJSON(cmd.OutOrStdout(), struct {
				Policies state.FilePolicies     `json:"policies"`
				Tokens   map[string]config.Role `json:"tokens"`
			}{loaded.Policies, roles})
		},
	}
}
