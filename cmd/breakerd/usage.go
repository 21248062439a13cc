package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// takes accepts from least to most arguments, and shows the usage otherwise.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("too few arguments; usage: %s", cmd.UseLine())
		case len(args) > 0 && most == 0:
			// Not quoted: it may be a Redis URL that lost its flag.
			return fmt.Errorf("%s takes flags only; see `%s --help`", cmd.Name(), cmd.CommandPath())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; put quotes around a pattern or a reason. Usage: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// takesSubcommand refuses arguments, with advice in which %s is the command.
func takesSubcommand(advice string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected argument %.60q; "+advice, args[0], cmd.CommandPath())
		}
		return nil
	}
}

// refuseTypos makes errors of the mistakes that cobra answers with help and exit code 0.
func refuseTypos(root *cobra.Command) {
	root.SetFlagErrorFunc(explainFlag)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		case "completion":
			// cobra checks arguments only for a command that can run.
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func explainFlag(cmd *cobra.Command, err error) error {
	// pflag would quote the whole of -token=SECRET.
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		name, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "=")
		err = fmt.Errorf("unknown flag: -%s (a long flag takes two dashes)", name)
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// offer gives the shell the values of a flag.
func offer(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}
