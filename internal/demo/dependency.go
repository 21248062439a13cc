package demo

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// plenty is more workers than the demo's calls can keep busy.
const plenty = 30

// dependency answers HTTP in memory. Its requests queue for a worker, which does the work even if the caller has left.
type dependency struct {
	latency time.Duration

	mu sync.Mutex
	// freeAt is when each worker will have done all that is queued for it. With no workers, every request fails at once.
	freeAt []time.Time
}

func healthy(latency time.Duration) *dependency {
	return &dependency{latency: latency, freeAt: make([]time.Time, plenty)}
}

func (d *dependency) setWorkers(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.freeAt = make([]time.Time, n)
}

// enqueue returns when a request that comes now will be done.
func (d *dependency) enqueue() (done time.Time, taken bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if done = time.Now(); len(d.freeAt) == 0 {
		return done, false
	}
	slices.SortFunc(d.freeAt, time.Time.Compare)
	if d.freeAt[0].After(done) {
		done = d.freeAt[0]
	}
	d.freeAt[0] = done.Add(time.Duration(float64(d.latency) * (0.6 + 0.4*rand.ExpFloat64())))
	return d.freeAt[0], true
}

func (d *dependency) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	done, taken := d.enqueue()
	if !taken {
		reply.WriteHeader(http.StatusServiceUnavailable)
	} else if !pause(request.Context(), time.Until(done)) {
		return nil, request.Context().Err()
	}
	return reply.Result(), nil
}
