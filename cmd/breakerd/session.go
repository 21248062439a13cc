package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/wire"
)

// session holds the flags that every operator's command shares.
type session struct {
	server, token string
	format        format
}

type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if *f = format(strings.ToLower(text)); *f != "table" && *f != "json" {
		return errors.New("give table or json")
	}
	return nil
}

func (s *session) addFlags(root *cobra.Command) {
	s.format = "table"
	flags := root.PersistentFlags()
	flags.StringVar(&s.server, "server", "", "the service's URL, or several with commas (BREAKERD_SERVER; default http://"+wire.DefaultAddr+")")
	flags.StringVar(&s.token, "token", "", "a bearer token (BREAKERD_TOKEN)")
	flags.VarP(&s.format, "output", "o", "table or json")
	offer(root, "output", "table", "json")
}

func (s *session) json() bool { return s.format == "json" }

func (s *session) dial(cmd *cobra.Command) (*apiclient.Service, error) {
	// In a script, an unset variable must not send the command to some other fleet.
	if cmd.Flag("server").Changed && s.server == "" {
		return nil, errors.New("--server is empty; give a URL, or leave the flag out")
	}
	return apiclient.Dial(cmd.Context(), s.servers(), s.secret())
}

func (s *session) servers() string {
	return cmp.Or(s.server, os.Getenv("BREAKERD_SERVER"), wire.DefaultAddr)
}

func (s *session) secret() string { return cmp.Or(s.token, os.Getenv("BREAKERD_TOKEN")) }

// command completes an operator's command: it connects before run, and offers breaker names to the shell.
func (s *session) command(cmd *cobra.Command, run func(cmd *cobra.Command, service *apiclient.Service, args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		service, err := s.dial(cmd)
		if err != nil {
			return err
		}
		return run(cmd, service, args)
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		if service, err := s.dial(cmd); err == nil && len(args) == 0 {
			list, _ := service.List(cmd.Context(), url.Values{"match": {typed + "*"}})
			for _, b := range list.Breakers {
				names = append(names, cobra.CompletionWithDesc(b.Name, stateWords(&b)))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}

// withoutSession marks a command that talks to no service, where those flags would only mislead.
func withoutSession(cmd *cobra.Command) *cobra.Command {
	inherited := []string{"server", "token", "output"}
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		for _, name := range inherited {
			cmd.Flag(name).Hidden = true
		}
		cmd.Root().HelpFunc()(cmd, args)
	})
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range inherited {
			if cmd.Flag(name).Changed {
				return fmt.Errorf("%s takes no --%s; see `%s --help`", cmd.Name(), name, cmd.CommandPath())
			}
		}
		return nil
	}
	return cmd
}
