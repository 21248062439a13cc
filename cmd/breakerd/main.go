// Command breakerd is the service of a fleet-wide circuit breaker, and its CLI.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// errAlreadyPrinted fails a command that has written its own error.
var errAlreadyPrinted = errors.New("the error has been printed")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		if !errors.Is(err, errAlreadyPrinted) {
			printError(os.Stderr, err)
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "breakerd",
		Short: "A circuit breaker that a whole fleet shares",
		Example: `  breakerd demo                  watch an outage and a recovery
  breakerd serve                 run the service
  breakerd list                  what is down?
  breakerd show stripe           since when, why, and what next?`,
		Version: version(), SilenceErrors: true, SilenceUsage: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	session := &session{}
	session.addFlags(root)
	group("Look:", listCommand(session), showCommand(session), eventsCommand(session), incidentsCommand(session), watchCommand(session))
	group("Act:", forceCommand(session, "open"), forceCommand(session, "closed"), releaseCommand(session), overridesCommand(session),
		resetCommand(session), policyCommand(session), deleteCommand(session))
	group("Run:", serveCommand(), proxyCommand(session), checkConfigCommand(session), filePoliciesCommand(session), notifyCommand(session),
		exportCommand(session), importCommand(session), versionCommand(session), demoCommand())
	refuseTypos(root)
	return root
}

// fromEnvironment sets each flag that was not given from its BREAKERD_ variable.
// Doing so after parsing keeps secrets out of the help text.
func fromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "BREAKERD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed {
			if failure := flags.Set(flag.Name, value); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variable, failure))
			}
		}
	})
	return err
}
