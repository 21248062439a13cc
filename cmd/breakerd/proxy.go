package main

import (
	"errors"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/logqueue"
	"github.com/breakerd/breakerd/internal/proxy"
)

func proxyCommand(s *session) *cobra.Command {
	var opts proxy.Options
	var upstreams, settings []string
	var logFormat string
	cmd := &cobra.Command{
		Use: "proxy --upstream NAME=URL...", Short: "Guard the HTTP calls of a program in any language, with failover", Args: takes(0, 0),
		Long: "Run beside a program, which uses the proxy as its base URL. Each upstream is the breaker of its name.\n" +
			"A request goes to the first that admits it, and after a failure to the next, if it is safe to repeat.",
		Example: `  breakerd proxy --upstream stripe=https://api.stripe.com --policy rate_limit=20/s
  breakerd proxy --upstream east=https://east.example.com --upstream west=https://west.example.com`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Upstreams, err = proxy.ParseUpstreams(upstreams, settings); err != nil {
				return err
			}
			switch {
			case opts.Grace < 0:
				return errors.New("--grace cannot be negative")
			case opts.Listen == "":
				return errors.New("--listen is empty; give HOST:PORT, or leave the flag out")
			case cmd.Flag("server").Changed && s.server == "":
				return errors.New("--server is empty; give a URL, or leave the flag out")
			}
			// The proxy must never wait for its output, or die with it.
			signal.Ignore(syscall.SIGPIPE)
			stdout, stderr := logqueue.New(cmd.OutOrStdout(), func(int64) {}), logqueue.New(cmd.ErrOrStderr(), func(int64) {})
			defer stdout.Close()
			defer stderr.Close()
			if opts.Client.Logger, err = newLogger(stderr, logFormat); err != nil {
				return err
			}
			opts.Client.Servers = strings.FieldsFunc(s.servers(), func(r rune) bool { return r == ',' || r == ' ' })
			opts.Client.Token = s.secret()
			return proxy.Run(cmd.Context(), opts, stdout)
		},
	}
	// These take no variables: an image sets BREAKERD_LISTEN for the service, and that would open the proxy to the network.
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&upstreams, "upstream", nil, "a breaker's name and its server, as `NAME=URL`; repeat it, in order of preference")
	flags.StringArrayVar(&settings, "policy", nil, "`FIELD=VALUE` for every upstream, or NAME:FIELD=VALUE for one; repeat it for more")
	flags.StringVar(&opts.Listen, "listen", "127.0.0.1:8080", "the `address` that the program calls")
	flags.StringVar(&opts.AdminListen, "admin-listen", "", "serve /metrics and /-/healthy on this `address`")
	flags.StringVar(&opts.Client.Instance, "instance", "", "this process's `name` in the fleet (BREAKERD_INSTANCE; default the host name)")
	flags.DurationVar(&opts.Grace, "grace", 20*time.Second, "how long SIGTERM waits for the requests in flight")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	return cmd
}
