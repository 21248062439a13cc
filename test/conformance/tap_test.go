package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// serve starts a server that ends with the test, though streams are open on it.
func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// tap stands between workers and the service, and keeps their reports.
type tap struct {
	URL string

	mu      sync.Mutex
	reports []wire.Report
	// doomed are the instances whose next report of a success is counted, but not answered.
	doomed map[string]bool
	// streamless lets reports through, and no stream.
	streamless atomic.Bool
}

func startTap(t *testing.T, s *replica) *tap {
	target, err := url.Parse(s.URL)
	Must(t, err)
	p := &tap{doomed: map[string]bool{}}
	p.URL = serve(t, func(w http.ResponseWriter, r *http.Request) {
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, proxy.ErrorLog = s.HTTP.Transport, log.New(io.Discard, "", 0)
		if r.URL.Path == "/v1/watch" && p.streamless.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if r.URL.Path == "/v1/reports" {
			body, _ := io.ReadAll(r.Body) // the service refuses one that is cut short
			if r.Body = io.NopCloser(bytes.NewReader(body)); p.keep(body) {
				proxy.ModifyResponse = func(*http.Response) error { return errors.New("the reply is lost") }
			}
		}
		proxy.ServeHTTP(w, r)
	})
	return p
}

func (p *tap) keep(body []byte) (doomed bool) {
	var report wire.Report
	if json.Unmarshal(body, &report) != nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reports = append(p.reports, report)
	if slices.ContainsFunc(report.Entries, func(e state.Entry) bool { return e.Successes > 0 }) {
		doomed, p.doomed[report.Instance] = p.doomed[report.Instance], false
	}
	return doomed
}

func (p *tap) loseNextReply(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.doomed[w.name] = true
}

type counts struct{ started, successes, failures, ignored int64 }

// heard is what one worker has reported of one breaker.
type heard struct {
	counts
	kinds state.Kinds
	// resent counts the reports that came again. Their calls are in the counts once.
	resent, timed int64
	// waited counts the waiting calls in its wants.
	wants, waited     int
	locallyOpen, left bool
}

func (p *tap) heardFrom(w *worker, name string) (h heard) {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := map[int64]bool{}
	for _, report := range p.reports {
		if report.Instance != w.name {
			continue
		}
		if seen[report.Sequence] {
			h.resent++
			continue
		}
		seen[report.Sequence], h.left = true, report.Leaving
		for _, entry := range report.Entries {
			if entry.Name == name {
				h.counts = counts{h.started + entry.Started, h.successes + entry.Successes, h.failures + entry.Failures, h.ignored + entry.Ignored}
				h.kinds.Merge(entry.Kinds)
				h.locallyOpen = entry.LocallyOpen
				for _, want := range entry.Wants {
					h.wants, h.waited = h.wants+1, h.waited+len(want.Costs)
				}
				h.timed += entry.Latency.Calls()
			}
		}
	}
	return h
}
