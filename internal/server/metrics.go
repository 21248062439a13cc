package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/breakerd/breakerd/internal/metrics"
)

// metricsHandler serves the breakers' series, and those about the replica itself.
func (s *Server) metricsHandler(breakers metrics.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(breakers, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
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
	if s.opts.DroppedLogLines != nil {
		counter("log_lines_dropped_total", "Log lines that stderr did not take.", s.opts.DroppedLogLines)
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}
