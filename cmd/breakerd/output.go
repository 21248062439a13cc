package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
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
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05 MST") }

// stateWords writes in capitals whatever needs attention.
func stateWords(b *wire.Breaker) string {
	words := strings.ReplaceAll(string(b.State), "_", "-")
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
