package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/backup"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	maxBackupSize = 256 << 20
	// partSize keeps each request well within the server's limit on bodies.
	partSize = 128 << 10
)

func exportCommand(s *session) *cobra.Command {
	cmd := s.command(&cobra.Command{
		Use: "export", Short: "Write the overrides and live edits to standard output", Args: takes(0, 0), SuggestFor: []string{"backup", "dump"},
		Example: "  breakerd export > breakerd-backup.json",
	}, func(cmd *cobra.Command, service *apiclient.Service, _ []string) error {
		file, err := apiclient.Do[protocol.Backup](cmd.Context(), service, http.MethodGet, "/v1/export", nil)
		if err != nil {
			return err
		}
		if len(service.Status.Match) > 0 {
			warn(cmd, "the token is limited to %s, and so is this export", service.Status.Match)
		}
		warnOfWipe(cmd, &service.Status)
		return printJSON(cmd.OutOrStdout(), file)
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	return cmd
}

// importer is the flags of `breakerd import`.
type importer struct {
	dryRun, keep, replace, yes bool
	actor                      string
}

func importCommand(s *session) *cobra.Command {
	var i importer
	cmd := s.command(&cobra.Command{
		Use: "import FILE", Short: "Restore the overrides and live edits of an export", Args: takes(1, 1), SuggestFor: []string{"restore", "load"},
		Long: "Restore an export, on any store. The whole file is checked first, and nothing that it lacks is removed.\n" +
			"If the store has something else in the place of an item, nothing is imported without --keep or --replace. The file - is standard input.",
		Example: "  breakerd import breakerd-backup.json --dry-run\n  breakerd import breakerd-backup.json",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		file, err := readBackup(cmd, args[0])
		if err != nil {
			return fmt.Errorf("cannot import %s: %w\nNothing was changed", args[0], err)
		}
		return i.run(cmd, s, service, file)
	})
	cmd.ValidArgsFunction = nil
	flags := cmd.Flags()
	flags.BoolVar(&i.dryRun, "dry-run", false, "say what would happen, and change nothing")
	flags.BoolVar(&i.keep, "keep", false, "in a conflict, keep what the store has")
	flags.BoolVar(&i.replace, "replace", false, "in a conflict, take what the file has")
	flags.StringVar(&i.actor, "actor", login(), "who imports, for the history")
	addYesFlag(cmd, &i.yes)
	cmd.MarkFlagsMutuallyExclusive("keep", "replace")
	return cmd
}

func readBackup(cmd *cobra.Command, path string) (*protocol.Backup, error) {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(in, maxBackupSize+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxBackupSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxBackupSize>>20)
	}
	return backup.Parse(data)
}

func (i *importer) run(cmd *cobra.Command, s *session, service *apiclient.Service, file *protocol.Backup) error {
	if file.Namespace != service.Status.Namespace {
		warn(cmd, "the file is from namespace %s, and the server's is %s", file.Namespace, service.Status.Namespace)
	}
	result, err := i.send(cmd, service, file, true)
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	var changes []string
	conflicts := 0
	for _, item := range result.Items {
		if item.Action == protocol.ImportRestored || item.Action == protocol.ImportReplaced {
			changes = append(changes, item.Name+": "+spokenKind(item))
		} else if item.Action == protocol.ImportConflict && !i.keep {
			conflicts++
		}
	}
	if conflicts > 0 {
		_ = printImport(cmd.OutOrStdout(), s, service, result)
		return fmt.Errorf("the store has something else in the place of %s; add --keep or --replace\nNothing was changed", protocol.Plural(int64(conflicts), "item"))
	}
	if !i.dryRun && len(changes) > 1 && !i.yes && atTerminal() {
		err = confirm(cmd, changes, fmt.Sprintf("Import these on %s?", service))
	}
	if !i.dryRun && err == nil {
		result, err = i.send(cmd, service, file, false)
	}
	if err != nil {
		return err
	}
	return printImport(cmd.OutOrStdout(), s, service, result)
}

// send gives the server the file in parts.
func (i *importer) send(cmd *cobra.Command, service *apiclient.Service, file *protocol.Backup, dryRun bool) (protocol.ImportResult, error) {
	query := url.Values{"dry_run": {strconv.FormatBool(dryRun)}, "actor": {i.actor}}
	if i.keep {
		query.Set("on_conflict", "keep")
	} else if i.replace {
		query.Set("on_conflict", "replace")
	}
	whole := protocol.ImportResult{DryRun: dryRun, Items: []protocol.ImportItem{}}
	part, rest := *file, file.Breakers
	for first := true; first || len(rest) > 0; first = false {
		n := 0
		for size := len(wire.JSON(part.Standing)); n < len(rest) && size < partSize; n++ {
			size += len(wire.JSON(rest[n]))
		}
		part.Breakers, rest = rest[:n], rest[n:]
		result, err := apiclient.Do[protocol.ImportResult](cmd.Context(), service, http.MethodPost, "/v1/import?"+query.Encode(), wire.JSON(part))
		if err != nil && !first && !dryRun {
			return whole, fmt.Errorf("%w\nThe first %d items of the file are done. Run the command again for the rest", err, len(whole.Items))
		} else if err != nil {
			return whole, err
		}
		whole.Items, part.Standing = append(whole.Items, result.Items...), []protocol.BackupStanding{}
	}
	return whole, nil
}

func spokenKind(item protocol.ImportItem) string { return strings.ReplaceAll(item.Kind, "_", " ") }

func printImport(out io.Writer, s *session, service *apiclient.Service, result protocol.ImportResult) error {
	if s.json() {
		return printJSON(out, result)
	}
	t, counts := newTable(out), map[protocol.ImportAction]int{}
	for _, item := range result.Items {
		if counts[item.Action]++; item.InStore != "" {
			t.row(item.Name, spokenKind(item), string(item.Action), "in the store: "+item.InStore)
		} else if item.Action != protocol.ImportUnchanged {
			t.row(item.Name, spokenKind(item), string(item.Action))
		}
	}
	var totals []string
	for action, count := range counts {
		totals = append(totals, fmt.Sprintf("%s %d", action, count))
	}
	if slices.Sort(totals); len(totals) == 0 {
		totals = []string{"the file has no overrides or live edits"}
	}
	err, done := t.flush(), "Imported"
	if result.DryRun {
		done = "Dry run, with nothing changed,"
	}
	fmt.Fprintf(out, "%s on %s: %s.\n", done, service, strings.Join(totals, ", "))
	return err
}
