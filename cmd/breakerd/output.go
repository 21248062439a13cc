package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// plain escapes whatever a terminal would obey rather than show.
func plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// table aligns rows of cells, each of which is made plain.
type table struct{ writer *tabwriter.Writer }

func newTable(out io.Writer) table { return table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = plain(cells[i])
	}
	fmt.Fprintln(t.writer, strings.Join(cells, "\t"))
}

func (t table) flush() error { return t.writer.Flush() }

func printJSON[T any](out io.Writer, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(out, plainJSON(data))
	}
	return err
}

// plainJSON escapes what encoding/json lets through and a terminal would obey, such as C1 controls.
func plainJSON(data []byte) string {
	var out strings.Builder
	for _, r := range string(data) {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func printError(out io.Writer, err error) {
	prefix := "breakerd:"
	for line := range strings.Lines(err.Error()) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintf(out, "%9s %s\n", prefix, plain(line))
			prefix = ""
		}
	}
}

// warn writes to stderr, so that a script that reads the output is not disturbed.
func warn(cmd *cobra.Command, format string, values ...any) {
	printError(cmd.ErrOrStderr(), fmt.Errorf("warning: "+format, values...))
}

func clock(t time.Time) string { return protocol.Dated(t.Local()) }

func spoken(s state.State) string { return strings.ReplaceAll(string(s), "_", "-") }

// stateWords writes in capitals whatever needs attention.
func stateWords(b *protocol.Breaker) string {
	words := spoken(b.State)
	switch {
	case b.Override != nil:
		return "FORCED " + strings.ToUpper(words)
	case b.State != state.Closed && state.Resolve(b.Policy)[state.Shadow] != 0:
		return words + " (shadow)"
	case b.State != state.Closed:
		return strings.ToUpper(words)
	case b.AdmitPercent < 100:
		return fmt.Sprintf("ramp %d%%", b.AdmitPercent)
	}
	return words
}

// healthWords writes in capitals whatever needs attention.
func healthWords(b *protocol.Breaker) string {
	switch {
	case b.Trouble == protocol.Uncounted:
		return "UNKNOWN, was " + string(cmp.Or(b.LastKnown, protocol.Unknown))
	case b.Shadow:
		return string(b.Health) + " (shadow)"
	case b.Health.Severity() > 0:
		return strings.ToUpper(string(b.Health))
	}
	return string(b.Health)
}
