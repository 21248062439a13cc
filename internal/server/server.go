// Package server assembles one replica of the service and runs it.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/api"
	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/dashboard"
	"github.com/breakerd/breakerd/internal/embedded"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/metrics"
	"github.com/breakerd/breakerd/internal/notify"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/watch"
)

// Options are the flags of `breakerd serve`.
type Options struct {
	Listen          string
	TLSCert, TLSKey string
	ConfigFile      string
	AllowAnonymous  bool
	AllowedHosts    []string

	Redis    store.Address
	Embedded bool
	DataDir  string
	Store    store.Options

	MaxBody, MaxStreams int64
	Version             string
	// Log must not block, since requests write to it.
	Log *slog.Logger
	// DroppedLogLines, if set, counts the lines that Log has lost.
	DroppedLogLines func() int64
}

// Server is a running replica.
type Server struct {
	opts      Options
	exposed   bool
	listener  net.Listener
	http      *http.Server
	api       *api.API
	limits    *limit.Recorder
	incidents *incident.Recorder
	notifier  *notify.Notifier
	stop      context.CancelFunc
	workers   sync.WaitGroup
	// embedded is nil on Redis.
	embedded *embedded.Store

	reloading    sync.Mutex
	config       atomic.Pointer[config.Config]
	reloadFailed atomic.Bool
}

// Start checks the options, opens the store and begins to serve. A Redis that
// is not up yet is no error: the replica answers 503 until it is.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	s := &Server{opts: opts, limits: limit.NewRecorder(opts.Log)}
	if s.listener, err = net.Listen("tcp", opts.Listen); err != nil {
		return nil, fmt.Errorf("%w; give --listen a free HOST:PORT", err)
	}
	defer func() {
		if err != nil {
			_ = s.listener.Close()
		}
	}()
	bound, _ := s.listener.Addr().(*net.TCPAddr)
	s.exposed = !bound.IP.IsLoopback()
	tlsConfig, err := s.tls()
	if err != nil {
		return nil, err
	}
	loaded, err := s.loadConfig()
	if err != nil {
		return nil, err
	}
	s.config.Store(loaded)
	counters := metrics.NewCounters()
	s.incidents = incident.NewRecorder(s.limits)
	st, err := s.openStore(ctx, counters)
	if err != nil {
		return nil, err
	}
	s.serve(context.WithoutCancel(ctx), st, counters, tlsConfig)
	return s, nil
}

func (s *Server) tls() (*tls.Config, error) {
	if s.opts.TLSCert+s.opts.TLSKey == "" {
		return nil, nil
	}
	cert, err := tls.LoadX509KeyPair(s.opts.TLSCert, s.opts.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, nil
}

func (s *Server) openStore(ctx context.Context, counters *metrics.Counters) (st *store.Store, err error) {
	opts := s.opts.Store
	host, _ := os.Hostname()
	opts.Log, opts.Limits, opts.Replica = s.opts.Log, s.limits, fmt.Sprintf("%s (%s)", host, s.listener.Addr())
	opts.Observe = func(effect store.Effect) {
		counters.Observe(effect)
		s.incidents.Observe(effect)
		logEvents(s.opts.Log, effect)
		s.notifier.Observe(effect)
	}
	switch {
	case s.opts.Redis.URL != "" && s.opts.Embedded:
		err = errors.New("give --redis or --embedded, not both")
	case s.opts.Redis.URL != "":
		st, err = store.Open(s.opts.Redis, opts)
	case s.exposed && !s.opts.Embedded:
		err = errors.New("off loopback, give --redis, or --embedded if this is the only replica: replicas with a store each would split the fleet")
	default:
		if s.embedded, err = embedded.Open(ctx, s.opts.DataDir, opts); err == nil {
			st = s.embedded.Store
		}
	}
	if err != nil {
		return nil, err
	}
	s.notifier = notify.New(st, s.opts.Log)
	s.notifier.SetReceivers(s.config.Load().Receivers)
	if s.opts.ConfigFile != "" {
		st.SetPolicies(s.config.Load().Policies)
	}
	warnings, err := st.Check(ctx)
	if errors.Is(err, store.ErrMisconfigured) {
		return nil, errors.Join(err, s.closeStore(st))
	}
	s.logWarnings(append(warnings, s.config.Load().Warnings...))
	return st, nil
}

func (s *Server) serve(ctx context.Context, st *store.Store, counters *metrics.Counters, tlsConfig *tls.Config) {
	ctx, s.stop = context.WithCancel(ctx)
	closing, endStreams := context.WithCancel(ctx)
	reports := ingest.New(st)
	s.api = &api.API{
		Store: st, Mirror: watch.New(st, s.opts.Log, reports.Depart), Reports: reports, Notifier: s.notifier, Dashboard: dashboard.Handler(),
		Config: s.config.Load, Reload: s.Reload, Version: s.opts.Version, AllowedHosts: s.opts.AllowedHosts, Closing: closing,
		MaxBody: cmp.Or(s.opts.MaxBody, api.DefaultMaxBody), MaxStreams: cmp.Or(s.opts.MaxStreams, api.DefaultMaxStreams), Limits: s.limits,
		Log: s.opts.Log, Incidents: s.incidents,
	}
	collector := metrics.Collector{Store: st, Mirror: s.api.Mirror, Counters: counters}
	s.api.Metrics = s.metricsHandler(collector)
	s.http = &http.Server{
		Handler: s.api.Router(), TLSConfig: tlsConfig, MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		// At debug level, or any stranger's failed handshake could fill the log.
		ErrorLog: slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelDebug),
	}
	s.http.RegisterOnShutdown(endStreams)

	s.workers.Go(func() { s.api.Mirror.Run(ctx) })
	s.workers.Go(func() { s.api.Reports.Run(ctx) })
	s.workers.Go(func() { s.incidents.Run(ctx, st) })
	s.workers.Go(func() { s.notifier.Run(ctx) })
	s.workers.Go(func() { collector.Prune(ctx) })
	// Requests wait in the listener's queue meanwhile, so the first of them finds the replica ready.
	s.api.Mirror.AwaitFirstAttempt()
	s.workers.Go(func() {
		serve := s.http.Serve
		if tlsConfig != nil {
			serve = func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
		}
		if err := serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.opts.Log.Error("no longer accepting connections", "error", err)
		}
	})
}

// URL returns the address that the replica serves.
func (s *Server) URL() string {
	if s.opts.TLSCert != "" {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Store returns the replica's store.
func (s *Server) Store() *store.Store { return s.api.Store }

// Close ends the streams, lets requests finish, and closes the store.
func (s *Server) Close() error {
	// Long enough for any request to get the store's answer.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	s.stop()
	s.workers.Wait()
	return s.closeStore(s.api.Store)
}

func (s *Server) closeStore(st *store.Store) error {
	if s.embedded != nil {
		return s.embedded.Close()
	}
	return st.Close()
}
