package demo

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// peerCooldown is far shorter than gobreaker's own minute, which would outlast the demo's incidents.
const peerCooldown = 5 * time.Second

const unlimited = math.MaxInt32

type counts struct{ served, failed, refused int }

func (c counts) minus(earlier counts) counts {
	return counts{c.served - earlier.served, c.failed - earlier.failed, c.refused - earlier.refused}
}

// dependency answers HTTP in memory. It fails the calls that exceed its capacity.
type dependency struct {
	latency time.Duration

	mu sync.Mutex
	// room is how many calls it could take at roomAt. It can save up a quarter of a second's.
	capacity, room float64
	roomAt         time.Time
}

func healthy(latency time.Duration) *dependency {
	return &dependency{latency: latency, capacity: unlimited}
}

func (d *dependency) setCapacity(perSecond int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = float64(perSecond)
}

func (d *dependency) takes() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room, d.roomAt = min(d.room+d.capacity*time.Since(d.roomAt).Seconds(), d.capacity/4), time.Now()
	if d.room < 1 {
		return false
	}
	d.room--
	return true
}

func (d *dependency) RoundTrip(*http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	if !d.takes() {
		reply.WriteHeader(http.StatusServiceUnavailable)
	}
	time.Sleep(time.Duration(float64(d.latency) * (0.6 + 0.4*rand.ExpFloat64())))
	return reply.Result(), nil
}

// fleet is instances that call their own copy of payments.
type fleet struct {
	payments *dependency
	running  context.Context
	stop     context.CancelFunc
	callers  sync.WaitGroup

	mu     sync.Mutex
	counts counts
}

func newFleet() *fleet {
	f := &fleet{payments: healthy(30 * time.Millisecond)}
	f.running, f.stop = context.WithCancel(context.Background())
	return f
}

func (f *fleet) close() {
	f.stop()
	f.callers.Wait()
}

// addClient starts an instance that uses breakerd.
func (f *fleet) addClient(serverURL, instance string) error {
	c, err := client.New(client.Config{Servers: []string{serverURL}, Instance: instance, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	f.callers.Go(func() {
		<-f.running.Done()
		_ = c.Close() // it is always nil
	})
	search := healthy(12 * time.Millisecond)
	if instance == sick {
		search.setCapacity(0)
	}
	for name, dep := range map[string]*dependency{star: f.payments, "postgres": healthy(3 * time.Millisecond), "search": search} {
		b, err := c.Breaker(name, client.WithPolicy(client.Policy{Adaptive: true}))
		if err != nil {
			return err
		}
		guarded := client.Transport(b, dep)
		f.keepCalling(func() {
			if err := f.get(guarded); name == star {
				f.count(err, errors.Is(err, client.ErrRefused))
			}
		})
	}
	return nil
}

// addPeer starts an instance with a breaker of its own.
func (f *fleet) addPeer() {
	b := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{Timeout: peerCooldown})
	f.keepCalling(func() {
		done, err := b.Allow()
		if done != nil {
			err = f.get(f.payments)
			done(err)
		}
		f.count(err, done == nil)
	})
}

func (f *fleet) keepCalling(call func()) {
	f.callers.Go(func() {
		for next := time.Now().Add(rand.N(callEvery)); pause(f.running, time.Until(next)); next = next.Add(callEvery/2 + rand.N(callEvery)) {
			call()
		}
	})
}

func (f *fleet) get(through http.RoundTripper) error {
	response, err := wire.Endpoint{URL: "http://dependency.invalid", HTTP: &http.Client{Transport: through}}.Send(f.running, http.MethodGet, "/", nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (f *fleet) count(err error, refused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case refused:
		f.counts.refused++
	case err != nil:
		f.counts.failed++
	default:
		f.counts.served++
	}
}

func (f *fleet) totals() counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}
