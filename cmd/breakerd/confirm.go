package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
)

func addYesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "do not ask, even at a terminal")
}

// atTerminal reports whether a person could see a question and answer it. A script whose output is captured is never asked.
func atTerminal() bool {
	return isatty.IsTerminal(os.Stdin.Fd()) && isatty.IsTerminal(os.Stdout.Fd()) && isatty.IsTerminal(os.Stderr.Fd())
}

// confirm shows the first of some lines, asks, and returns an error unless the answer is yes.
func confirm(cmd *cobra.Command, lines []string, question string) error {
	const shown = 10
	out := cmd.ErrOrStderr()
	for _, line := range lines[:min(len(lines), shown)] {
		fmt.Fprintf(out, "  %.150s\n", plain(line))
	}
	if len(lines) > shown {
		fmt.Fprintf(out, "  and %d more\n", len(lines)-shown)
	}
	fmt.Fprintf(out, "%s [y/N] ", plain(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-cmd.Context().Done():
		fmt.Fprintln(out)
	}
	return errors.New("nothing was changed")
}
