package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/api"
	"github.com/breakerd/breakerd/internal/logqueue"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

func serveCommand() *cobra.Command {
	opts := server.Options{Version: version()}
	var logFormat string
	cmd := withoutSession(&cobra.Command{
		Use: "serve", Short: "Run the service", Args: takes(0, 0),
		Long: "Run one replica of the service. SIGHUP reloads the config file; SIGTERM stops it.\n" +
			"Each flag is also a variable: --data-dir is BREAKERD_DATA_DIR.",
		Example: "  breakerd serve\n  breakerd serve --redis redis://127.0.0.1:6379 --config breakerd.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := fromEnvironment(cmd.LocalFlags()); err != nil {
				return err
			}
			if min(int64(opts.Store.MaxBreakers), int64(opts.Store.MaxMembers), opts.MaxBody, opts.MaxStreams) < 1 {
				return errors.New("--max-breakers, --max-members, --max-body and --max-streams must each be at least 1")
			}
			return serveWithQueuedOutput(cmd, opts, logFormat)
		},
	})
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&opts.Listen, "listen", wire.DefaultAddr, "the `address` to serve on")
	flags.StringVar(&opts.Redis.URL, "redis", "", "a redis://, redis+sentinel:// or redis+cluster:// `URL`, with rediss for TLS")
	flags.StringVar(&opts.Store.Namespace, "namespace", "default", "the `name` that keeps this fleet apart from others on one Redis")
	flags.StringVar(&opts.ConfigFile, "config", "", "a YAML `file` of policies and tokens")
	flags.StringVar(&opts.DataDir, "data-dir", "breakerd-data", "the `directory` for overrides and live edits, without --redis")
	flags.BoolVar(&opts.Embedded, "embedded", false, "use the embedded store even off loopback; for one replica only")
	flags.BoolVar(&opts.AllowAnonymous, "allow-anonymous", false, "serve off loopback without tokens")
	flags.StringSliceVar(&opts.AllowedHosts, "allow-host", nil, "host `names` that requests may use when there are no tokens")
	flags.StringVar(&opts.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&opts.TLSKey, "tls-key", "", "the `file` with that certificate's key")
	flags.StringVar(&opts.Redis.CAFile, "redis-ca", "", "trust the CA in this `file` for Redis")
	flags.StringVar(&opts.Redis.CertFile, "redis-cert", "", "show Redis the client certificate in this `file`")
	flags.StringVar(&opts.Redis.KeyFile, "redis-key", "", "the `file` with that certificate's key")
	flags.StringVar(&opts.Redis.ServerName, "redis-server-name", "", "expect this `name` in every Redis node's certificate, in place of its address")
	flags.IntVar(&opts.Store.MaxBreakers, "max-breakers", store.DefaultMaxBreakers, "the most breakers that clients can create")
	flags.IntVar(&opts.Store.MaxMembers, "max-members", store.DefaultMaxMembers, "the most members of a breaker that have a vote; the calls of further ones still count")
	flags.Int64Var(&opts.MaxBody, "max-body", api.DefaultMaxBody, "the most `bytes` in a request body")
	flags.Int64Var(&opts.MaxStreams, "max-streams", api.DefaultMaxStreams, "the most event streams on this replica")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	return cmd
}

func newLogger(out io.Writer, format string) (*slog.Logger, error) {
	switch strings.ToLower(format) {
	case "text":
		return slog.New(slog.NewTextHandler(out, nil)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, nil)), nil
	}
	return nil, fmt.Errorf("--log-format is %q; give text or json", format)
}

// serveWithQueuedOutput keeps the replica from ever waiting for its stdout or stderr, or dying with them.
func serveWithQueuedOutput(cmd *cobra.Command, opts server.Options, logFormat string) (err error) {
	signal.Ignore(syscall.SIGPIPE)
	stdout := logqueue.New(cmd.OutOrStdout(), func(int64) {})
	defer stdout.Close()
	stderr := logqueue.New(cmd.ErrOrStderr(), func(dropped int64) {
		opts.Log.Warn("log lines were dropped, because stderr did not take them", "lines", dropped)
	})
	defer stderr.Close()
	if opts.Log, err = newLogger(stderr, logFormat); err != nil {
		return err
	}
	opts.DroppedLogLines = stderr.Dropped
	if err := serve(cmd.Context(), opts, stdout); err != nil {
		printError(stderr, err)
		return errAlreadyPrinted
	}
	return nil
}

func serve(ctx context.Context, opts server.Options, out io.Writer) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	replica, err := server.Start(ctx, opts)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "breakerd is listening on %s\nstore: %s\nnamespace: %s\n", replica.URL(), replica.Store(), replica.Store().Namespace())
	// On a goroutine of its own, so that a config file on a hung disk cannot hold up a shutdown.
	go func() {
		for range hangups {
			_ = replica.Reload(ctx) // it logs the result
		}
	}()
	<-ctx.Done()
	opts.Log.Info("shutting down")
	return replica.Close()
}
