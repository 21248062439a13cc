package server

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/metrics"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/watch"
)

// metricsHandler serves the breakers' series and, to a token with no scope, those about the replica itself.
func (s *Server) metricsHandler(breakers metrics.Collector) func(state.Patterns) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(breakers, s.notifier, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, value func() float64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "breakerd_" + name, Help: help}, value))
	}
	flag := func(name, help string, on func() bool) {
		gauge(name, help, func() float64 {
			if on() {
				return 1
			}
			return 0
		})
	}
	counter := func(name, help string, value func() int64) {
		opts := prometheus.CounterOpts{Name: "breakerd_" + name, Help: help}
		registry.MustRegister(prometheus.NewCounterFunc(opts, func() float64 { return float64(value()) }))
	}
	gauge("streams", "Open event streams.", func() float64 { return float64(s.api.Streams()) })
	gauge("report_pace_seconds", "The time that clients are asked to leave between reports.", func() float64 { return s.api.Reports.Pace().Seconds() })
	flag("config_last_reload_successful", "Whether the config file was valid when last read.", func() bool { return !s.reloadFailed.Load() })
	flag("config_policies_differ", "Whether the policies in force are not those of this replica's config file, or of any running replica's.", func() bool {
		p := s.api.Store.Publication()
		return p.Differs || p.Abandoned
	})
	flag("store_read_only", "Whether the store answers reads and refuses writes.", func() bool { return s.api.Mirror.Access() == watch.ReadOnly })
	flag("data_dir_failing", "Whether the embedded store's data directory cannot be written.", func() bool { return s.embedded != nil && s.embedded.DiskFailing() })
	counter("store_wipes_total", "Times that the store was found to have lost all its data.", func() int64 { return s.api.Mirror.Losses().Wipes })
	counter("overrides_lost_total", "Overrides that the store lost.", func() int64 { return s.api.Mirror.Losses().Overrides })
	counter("live_edits_lost_total", "Breakers whose live edits the store lost.", func() int64 { return s.api.Mirror.Losses().LiveEdits })
	for _, name := range limit.All {
		opts := prometheus.CounterOpts{Name: "breakerd_limit_reached_total", Help: "Times that a limit took effect.", ConstLabels: prometheus.Labels{"limit": string(name)}}
		registry.MustRegister(prometheus.NewCounterFunc(opts, func() float64 { return float64(s.limits.Count(name)) }))
	}
	counter("log_lines_dropped_total", "Log lines that stderr did not take.", func() int64 {
		if s.opts.DroppedLogLines == nil {
			return 0
		}
		return s.opts.DroppedLogLines()
	})
	// A scrape holds every series in memory, so scrapes of one scope that overlap share one collection.
	opts := promhttp.HandlerOpts{MaxRequestsInFlight: 4, CoalesceGather: true}
	var mu sync.Mutex
	byScope := map[string]http.Handler{"": promhttp.HandlerFor(registry, opts)}
	return func(scope state.Patterns) http.Handler {
		mu.Lock()
		defer mu.Unlock()
		if byScope[scope.String()] == nil {
			own, collector := prometheus.NewRegistry(), breakers
			collector.Scope = scope
			own.MustRegister(collector)
			byScope[scope.String()] = promhttp.HandlerFor(own, opts)
		}
		return byScope[scope.String()]
	}
}
