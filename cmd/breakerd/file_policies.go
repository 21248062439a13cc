package main

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
)

func filePoliciesCommand(s *session) *cobra.Command {
	var remove bool
	cmd := s.command(&cobra.Command{
		Use: "file-policies", Short: "Show the config file's policies that are in force, and who published them", Args: takes(0, 0),
		Example: "  breakerd file-policies\n  breakerd file-policies --clear      once no replica has a --config",
	}, func(cmd *cobra.Command, service *apiclient.Service, _ []string) error {
		method, out := http.MethodGet, cmd.OutOrStdout()
		if remove {
			method = http.MethodDelete
		}
		published, err := apiclient.Do[protocol.FilePolicies](cmd.Context(), service, method, "/v1/file-policies", nil)
		if err != nil {
			return err
		} else if published.Warning != "" {
			warn(cmd, "%s", published.Warning)
		}
		switch {
		case s.json():
			return printJSON(out, published)
		case len(published.Policies) == 0:
			fmt.Fprintf(out, "No file policies are in force on %s.\n", service)
			return nil
		case published.PublishedBy != "":
			fmt.Fprintf(out, "Published by %s at %s.\n\n", plain(published.PublishedBy), clock(published.PublishedAt))
		}
		t := newTable(out)
		t.row("PATTERN", "POLICY")
		for _, pattern := range slices.Sorted(maps.Keys(published.Policies)) {
			t.row(string(pattern), layerWords(published.Policies[pattern]))
		}
		return t.flush()
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Flags().BoolVar(&remove, "clear", false, "remove policies whose file no running replica has")
	return cmd
}
