package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

const relayVariable = "BENCH_RELAY"

// relay is the least that could carry a change: POST, script, PUBLISH, server-sent event.
func relay(addr, redisAddr string) error {
	ctx, store := context.Background(), redis.NewClient(&redis.Options{Addr: redisAddr})
	script := redis.NewScript(`redis.call('SET', KEYS[1], ARGV[1]) return redis.call('PUBLISH', 'relay', ARGV[1])`)
	var watchers sync.Map
	feed := store.Subscribe(ctx, "relay")
	if _, err := feed.Receive(ctx); err != nil {
		return err
	}
	go func() {
		for message := range feed.Channel() {
			event := "data: " + message.Payload + "\n\n"
			for watcher := range watchers.Range {
				watcher.(chan string) <- event
			}
		}
	}()
	http.HandleFunc("POST /", func(http.ResponseWriter, *http.Request) { script.Run(ctx, store, []string{"relay"}, "open") })
	http.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		events := make(chan string, 16)
		watchers.Store(events, nil)
		for http.NewResponseController(w).Flush() == nil {
			_, _ = io.WriteString(w, <-events)
		}
	})
	return http.ListenAndServe(addr, nil)
}

// watchRelay starts a relay with n watchers, each of which marks every event as arrived.
func watchRelay(b *testing.B, redisAddr string, n int, arrived func()) testfleet.Service {
	addr := FreeAddr(b)
	process := Command(b, os.Args[0], addr, redisAddr)
	process.Env = []string{relayVariable + "=1"}
	process.Start()
	Eventually(b, "the relay listens", func() bool { return Listening(addr) })
	service := testfleet.At(b, "http://"+addr)
	for range n {
		response, err := service.Send(b.Context(), "GET", "/", nil) //nolint:bodyclose // the reader closes it
		Must(b, err)
		go func() {
			defer response.Body.Close()
			for lines := bufio.NewScanner(response.Body); lines.Scan(); {
				if strings.HasPrefix(lines.Text(), "data:") {
					arrived()
				}
			}
		}()
	}
	return service
}

// tap watches one client's stream. A client reads again only when it has acted
// on what it read, so that is the moment to look at its breaker.
type tap struct {
	io.ReadCloser
	breaker atomic.Pointer[client.Breaker]
	seen    client.State
	changed func()
}

func (t *tap) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && request.URL.Path == "/v1/watch" {
		t.ReadCloser, response.Body = response.Body, t
	}
	return response, err
}

func (t *tap) Read(p []byte) (int, error) {
	if b := t.breaker.Load(); b != nil && b.State() != t.seen {
		t.seen = b.State()
		t.changed()
	}
	return t.ReadCloser.Read(p)
}

// Each sample runs from the start of the request until the last client's breaker has changed state.
func BenchmarkFleetPropagation(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(fmt.Sprint("clients=", n), func(b *testing.B) {
			n, r := scaled(n), newRig(b)
			var waiting sync.WaitGroup
			taps := make([]*tap, n)
			clients := r.clientsVia(n, func(i int) *http.Client {
				taps[i] = &tap{seen: client.Closed, changed: waiting.Done}
				return &http.Client{Transport: taps[i]}
			})
			policy := client.WithPolicy(client.Policy{FailureCount: 1, QuorumPercent: client.Off, Cooldown: time.Hour})
			for i, breaker := range r.breakers(clients, "dep", policy) {
				taps[i].breaker.Store(breaker)
			}
			r.AwaitMembers("dep", n)
			bare := watchRelay(b, r.redis.Addr, n, waiting.Done)

			spread := func(s testfleet.Service, method, path, body string) time.Duration {
				time.Sleep(50 * time.Millisecond) // lets the last change's work end
				waiting.Add(n)
				// The reply, which lists the members, may come later than the last client's change.
				arrived, began := make(chan time.Duration), time.Now()
				go func() {
					waiting.Wait()
					arrived <- time.Since(began)
				}()
				status, text := s.Try(method, path, body)
				Equal(b, text, status, 200)
				return <-arrived
			}
			const dep = "/v1/breakers/dep"
			var relayed, tripped, forced []time.Duration
			for range scaled(21) {
				relayed = append(relayed, spread(bare, "POST", "/", ""))
				tripped = append(tripped, spread(r.Service, "POST", dep+"/outcomes", `{"outcome":"failure"}`))
				spread(r.Service, "PUT", dep+"/override", `{"state":"closed","reason":"bench"}`)
				forced = append(forced, spread(r.Service, "PUT", dep+"/override", `{"state":"open","reason":"bench"}`))
				spread(r.Service, "DELETE", dep+"/override", "")
				spread(r.Service, "POST", dep+"/reset", "")
			}
			base := median(relayed)
			report(b, map[string]float64{"relay-sec": base, "trip/relay": median(tripped) / base, "override/relay": median(forced) / base})
		})
	}
}
