package proxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/prombreaker"
)

// Options are the flags of `breakerd proxy`.
type Options struct {
	// AdminListen is an address of its own, since every path on Listen is the upstreams'. It may be empty.
	Listen, AdminListen string
	Upstreams           []*Upstream
	// Client must have a Logger.
	Client client.Config
	// Grace is how long a stop waits for the requests in flight.
	Grace time.Duration
}

// Run serves until ctx ends, and says on out where it listens. The service need not be up, now or ever.
func Run(ctx context.Context, opts Options, out io.Writer) error {
	log := opts.Client.Logger
	listener, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return fmt.Errorf("%w; give --listen a free HOST:PORT", err)
	}
	defer listener.Close()
	bound, _ := listener.Addr().(*net.TCPAddr)
	for _, u := range opts.Upstreams {
		if host := u.base.Host; host == bound.String() || host == fmt.Sprint("localhost:", bound.Port) {
			return fmt.Errorf("upstream %s is the proxy's own address; give --listen another", u.Name)
		}
		opts.Client.Match = append(opts.Client.Match, u.Name)
	}
	if !bound.IP.IsLoopback() {
		log.Warn("listening off loopback: the proxy asks for no token, so whoever reaches it can call its upstreams")
	}
	c, err := client.New(opts.Client)
	if err != nil {
		return err
	}
	defer c.Close()
	p, err := New(c, opts.Upstreams)
	if err != nil {
		return err
	}

	failed := make(chan error, 2)
	if opts.AdminListen != "" {
		adminListener, err := net.Listen("tcp", opts.AdminListen)
		if err != nil {
			return fmt.Errorf("%w; give --admin-listen a free HOST:PORT", err)
		}
		admin := newServer(adminRoutes(c), log)
		defer admin.Close()
		go func() { failed <- admin.Serve(adminListener) }()
		fmt.Fprintf(out, "/metrics and /-/healthy are on http://%s\n", adminListener.Addr())
	}
	var inFlight atomic.Int64
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inFlight.Add(1)
		defer inFlight.Add(-1)
		p.ServeHTTP(w, r)
	}), log)
	defer server.Close()
	go func() { failed <- server.Serve(listener) }()
	for _, u := range opts.Upstreams {
		fmt.Fprintf(out, "upstream %s: %s\n", u.Name, u.Origin())
	}
	fmt.Fprintf(out, "breakerd proxy is listening on http://%s\n", bound)

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("shutting down", "in_flight", inFlight.Load())
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), opts.Grace)
	defer cancel()
	_ = server.Shutdown(grace) // what it leaves is counted below
	// Shutdown does not wait for a connection that has been upgraded.
	for inFlight.Load() > 0 && grace.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	if left := inFlight.Load(); left > 0 {
		log.Warn("ending the requests that outlasted --grace", "in_flight", left)
	}
	return nil
}

// newServer sets no limit on a body, a reply or an idle connection: a caller whose connection is closed under it can lose a request.
func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelError)}
}

func adminRoutes(c *client.Client) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prombreaker.NewCollector(c), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// It depends on no upstream and not on the service, since restarting the proxy would help neither.
	routes.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	return routes
}
