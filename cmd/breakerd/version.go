package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return "(devel)"
}

// release is what one program runs, or why that is not known.
type release struct {
	Server   string `json:"server,omitempty"`
	Version  string `json:"version,omitempty"`
	Protocol int    `json:"protocol,omitempty"`
	Format   int    `json:"stored_format,omitempty"`
	Error    string `json:"error,omitempty"`
}

func (r release) String() string {
	if r.Error != "" {
		return "not known: " + r.Error
	}
	return fmt.Sprintf("%s, protocol %d, stored format %d", r.Version, r.Protocol, r.Format)
}

func versionCommand(s *session) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Say which version this program is, and each server", Args: takes(0, 0),
		Example:           "  breakerd version\n  breakerd version --server http://a:7433,http://b:7433",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var found struct {
				release
				Servers []release `json:"servers"`
			}
			found.release = release{Version: version(), Protocol: wire.Protocol, Format: store.Format}
			for server := range strings.SplitSeq(s.servers(), ",") {
				address, _ := wire.ParseServer(server)
				running := release{Server: address}
				if service, err := apiclient.Dial(cmd.Context(), server, s.secret()); err != nil {
					running.Error, _, _ = strings.Cut(err.Error(), "; start ")
				} else {
					running.Version, running.Protocol, running.Format = service.Status.Version, service.Status.Protocol, service.Status.Format
				}
				found.Servers = append(found.Servers, running)
			}
			if s.json() {
				return printJSON(cmd.OutOrStdout(), found)
			}
			t := newTable(cmd.OutOrStdout())
			t.row("This program", found.String())
			for _, running := range found.Servers {
				t.row(running.Server, running.String())
			}
			return t.flush()
		},
	}
}
