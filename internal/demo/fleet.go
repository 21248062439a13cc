package demo

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// peerCooldown is far shorter than gobreaker's own minute, which would outlast the demo's incidents.
const peerCooldown = 5 * time.Second

type counts struct {
	served, failed, refused int
	// waited is the time that the served calls took in all.
	waited time.Duration
}

func (c counts) minus(earlier counts) counts {
	return counts{c.served - earlier.served, c.failed - earlier.failed, c.refused - earlier.refused, c.waited - earlier.waited}
}

func (c counts) latency() time.Duration {
	return (c.waited / time.Duration(max(1, c.served))).Round(time.Millisecond)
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
	f := &fleet{payments: healthy(paymentTakes)}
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
		search.setWorkers(0)
	}
	for name, dep := range map[string]*dependency{star: f.payments, "postgres": healthy(3 * time.Millisecond), "search": search} {
		b, err := c.Breaker(name)
		if err != nil {
			return err
		}
		guarded := client.Transport(b, dep)
		f.keepCalling(func() {
			if began, err := time.Now(), f.get(guarded); name == star {
				f.count(began, err, errors.Is(err, client.ErrRefused))
			}
		})
	}
	return nil
}

// addPeer starts an instance with a breaker of its own.
func (f *fleet) addPeer() {
	b := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{Timeout: peerCooldown})
	f.keepCalling(func() {
		began := time.Now()
		done, err := b.Allow()
		if done != nil {
			err = f.get(f.payments)
			done(err)
		}
		f.count(began, err, done == nil)
	})
}

func (f *fleet) keepCalling(call func()) {
	f.callers.Go(func() {
		for next := time.Now().Add(rand.N(callEvery)); pause(f.running, time.Until(next)); next = next.Add(callEvery/2 + rand.N(callEvery)) {
			f.callers.Go(call)
		}
	})
}

func (f *fleet) get(through http.RoundTripper) error {
	ctx, cancel := context.WithTimeout(f.running, deadline)
	defer cancel()
	response, err := wire.Endpoint{URL: "http://dependency.invalid", HTTP: &http.Client{Transport: through}}.Send(ctx, http.MethodGet, "/", nil)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (f *fleet) count(began time.Time, err error, refused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case refused:
		f.counts.refused++
	case err != nil:
		f.counts.failed++
	default:
		f.counts.served++
		f.counts.waited += time.Since(began)
	}
}

func (f *fleet) totals() counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts
}
