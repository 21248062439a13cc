package dashboard_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// A fault gives the status of an instance's nth call, counting from 0.
type fault func(instance, n int) int

// noAnswer is the status of a call that hangs until the fault is healed.
const noAnswer = 0

// experience is what has happened to one instance's calls.
type experience struct{ Failed, Refused, Hung bool }

// traffic is a fleet of real clients that keep calling a faulty HTTP server until the test ends.
type traffic struct {
	heal func()

	mu         sync.Mutex
	instances  []experience
	succeeding []bool
	failures   int64
}

func keepCalling(t *testing.T, fleet []*Instance, answer fault) *traffic {
	healed := make(chan struct{})
	f := &traffic{heal: sync.OnceFunc(func() { close(healed) }), instances: make([]experience, len(fleet)), succeeding: make([]bool, len(fleet))}
	calls := make([]atomic.Int64, len(fleet))
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-healed:
			return
		default:
		}
		instance, _ := strconv.Atoi(r.URL.RawQuery) // the callers below write it
		if status := answer(instance, int(calls[instance].Add(1)-1)); status != noAnswer {
			w.WriteHeader(status)
			return
		}
		f.locked(func() { f.instances[instance].Hung, f.succeeding[instance] = true, false })
		<-healed
	}))
	var callers sync.WaitGroup
	t.Cleanup(func() {
		f.heal()
		callers.Wait()
	})
	for i, instance := range fleet {
		guarded := &http.Client{Transport: client.Transport(instance.Breaker, &http.Transport{})}
		callers.Go(func() {
			for tick := time.Tick(100 * time.Millisecond); t.Context().Err() == nil; <-tick {
				f.call(guarded, i, fmt.Sprint(url, "?", i))
			}
		})
	}
	return f
}

func (f *traffic) call(guarded *http.Client, instance int, url string) {
	response, err := guarded.Get(url)
	if err == nil {
		response.Body.Close()
	}
	f.locked(func() {
		f.succeeding[instance] = err == nil && response.StatusCode == http.StatusOK
		if Reason(err) != "" {
			f.instances[instance].Refused = true
		} else if !f.succeeding[instance] {
			f.instances[instance].Failed = true
			f.failures++
		}
	})
}

func (f *traffic) locked(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	work()
}

// await waits until a condition on the fields holds.
func (f *traffic) await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	Eventually(t, what, func() (holds bool) {
		f.locked(func() { holds = condition() })
		return holds
	})
}
