package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/demo"
	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/wire"
)

func demoCommand() *cobra.Command {
	opts := server.Options{Version: version(), Log: slog.New(slog.DiscardHandler)}
	var length time.Duration
	cmd := withoutSession(&cobra.Command{
		Use: "demo", Short: "Watch a fleet ride out an overload and an outage, beside per-instance breakers", Args: takes(0, 0),
		Example: "  breakerd demo\n  breakerd demo --for 20s",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if length < 0 {
				return errors.New("--for cannot be negative")
			}
			if opts.DataDir, err = os.MkdirTemp("", "breakerd-demo-"); err != nil {
				return err
			}
			defer os.RemoveAll(opts.DataDir)
			ctx, out, serverFlag := cmd.Context(), cmd.OutOrStdout(), ""
			replica, err := server.Start(ctx, opts)
			if errors.Is(err, syscall.EADDRINUSE) && !cmd.Flag("listen").Changed {
				opts.Listen = "127.0.0.1:0"
				replica, err = server.Start(ctx, opts)
			}
			if err != nil {
				return err
			}
			if opts.Listen != wire.DefaultAddr {
				serverFlag = " --server " + replica.URL()
			}
			fmt.Fprintf(out, "Dashboard: %s/\nIn another terminal, try: breakerd show payments%s\n\n", replica.URL(), serverFlag)
			if length > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, length)
				defer cancel()
			}
			return errors.Join(demo.Run(ctx, replica.URL(), out), replica.Close())
		},
	})
	cmd.Flags().DurationVar(&length, "for", 0, "stop after this long (default: run until interrupted)")
	cmd.Flags().StringVar(&opts.Listen, "listen", wire.DefaultAddr, "the loopback `address` of the demo's service")
	return cmd
}
