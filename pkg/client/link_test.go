package client

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAnHourWithoutTheServiceCostsOneLogLineAndOneShortWait(t *testing.T) {
	for name, service := range map[string]roundTripper{
		"dead": func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") },
		"frozen": func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, context.Cause(r.Context())
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log Output
			before := runtime.NumGoroutine()
			c, err := New(Config{Servers: []string{"a", "b"}, HTTPClient: &http.Client{Transport: service}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			Must(t, err)
			defer c.Close()
			b, _ := c.Breaker("dep")
			var waited time.Duration
			for range 7200 {
				began := time.Now()
				Must(t, b.Do(t.Context(), func(context.Context) error { return nil }))
				waited += time.Since(began)
				time.Sleep(500 * time.Millisecond)
			}
			Equal(t, "lines logged with the service "+name, strings.Count(log.String(), "\n"), 1)
			Contains(t, log.String(), "cut off")
			if grown := runtime.NumGoroutine() - before; waited > remotePatience || grown > 10 {
				t.Fatalf("with the service %s, calls waited %s in all and there are %d more goroutines", name, waited, grown)
			}
		})
	}
}
