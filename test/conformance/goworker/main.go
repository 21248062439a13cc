// Command goworker is the Go client's worker for the conformance suite. clients/README.md gives the contract.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
)

type command struct {
	Do, Name string
	Policy   map[string]any
	Count    int
	Priority client.Priority
	Cost     *int
	result
}

// result is how a call is to end. Unless that is a success, it is also the call's error.
type result struct {
	Outcome, Kind string
	Wait          int64 `json:"retry_after_ms"`
}

func (r result) Error() string             { return r.Outcome }
func (r result) FailureKind() string       { return r.Kind }
func (r result) RetryAfter() time.Duration { return time.Duration(r.Wait) * time.Millisecond }

func (r result) err() error {
	if r.Outcome == "success" {
		return nil
	}
	return r
}

func classify(err error) client.Outcome {
	if err.Error() == "ignored" {
		return client.Ignored
	}
	return client.Failure
}

type reply struct {
	Made      int                   `json:"made"`
	Refused   map[client.Reason]int `json:"refused"`
	Connected bool                  `json:"connected"`
	Server    string                `json:"server"`
	Error     string                `json:"error"`
	State     client.State          `json:"state"`
	Changes   []client.State        `json:"changes"`
}

// noteNotMade takes the error of a call, which may be the call's own result.
func (r *reply) noteNotMade(err error) {
	if refusal, ok := errors.AsType[*client.RefusedError](err); ok {
		r.Refused[refusal.Reason]++
	} else if !errors.As(err, new(result)) {
		r.noteError(err)
	}
}

func (r *reply) noteError(err error) {
	if err != nil {
		r.Error = err.Error()
	}
}

type worker struct {
	client *client.Client
	held   map[string][]*client.Permit

	mu      sync.Mutex
	changes map[string][]client.State
}

func main() {
	c, err := client.New(client.Config{HTTPClient: trusting(os.Getenv("WORKER_CA_FILE"))})
	must(err)
	w := &worker{client: c, held: map[string][]*client.Permit{}, changes: map[string][]client.State{}}
	c.OnChange(func(e client.Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.changes[e.Name] = append(w.changes[e.Name], e.To)
	})
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var next command
		if err = in.Decode(&next); errors.Is(err, io.EOF) {
			break
		}
		must(err)
		must(out.Encode(w.obey(next)))
	}
	must(c.Close())
}

func (w *worker) obey(c command) reply {
	ctx, r := context.Background(), reply{Refused: map[client.Reason]int{}}
	if c.Priority != "" {
		ctx = client.ContextWithPriority(ctx, c.Priority)
	}
	if c.Cost != nil {
		ctx = client.ContextWithCost(ctx, *c.Cost)
	}
	switch c.Do {
	case "breaker":
		_, err := w.client.Breaker(c.Name, client.WithPolicy(policyOf(c.Policy)), client.WithClassifier(classify))
		r.noteError(err)
	case "call":
		for range c.Count {
			r.noteNotMade(w.breaker(c.Name).Do(ctx, func(context.Context) error {
				r.Made++
				return c.err()
			}))
		}
	case "start":
		permit, err := w.breaker(c.Name).Allow(ctx)
		if r.noteNotMade(err); err == nil {
			r.Made, w.held[c.Name] = 1, append(w.held[c.Name], permit)
		}
	case "finish":
		for _, permit := range w.held[c.Name] {
			permit.Done(c.err())
		}
		delete(w.held, c.Name)
	case "state":
		r.State = w.breaker(c.Name).State()
		w.mu.Lock()
		r.Changes = w.changes[c.Name]
		w.mu.Unlock()
	case "status":
		status := w.client.Status()
		r.Connected, r.Server = status.Connected, status.Server
		r.noteError(status.Err)
	case "flush":
		r.noteError(w.client.Flush(ctx))
	default:
		log.Fatalf("unknown command %q", c.Do)
	}
	return r
}

func (w *worker) breaker(name string) *client.Breaker {
	b, err := w.client.Breaker(name)
	must(err)
	return b
}

func policyOf(fields map[string]any) (policy client.Policy) {
	for name, value := range fields {
		field := reflect.ValueOf(&policy).Elem().FieldByNameFunc(func(goName string) bool {
			return strings.EqualFold(goName, strings.ReplaceAll(name, "_", ""))
		})
		if number, ok := value.(float64); ok && number == 0 {
			value = client.Off
		} else if field.Type() == reflect.TypeFor[time.Duration]() {
			value = number * float64(time.Millisecond)
		}
		field.Set(reflect.ValueOf(value).Convert(field.Type()))
	}
	return policy
}

func trusting(caFile string) *http.Client {
	if caFile == "" {
		return nil
	}
	pem, err := os.ReadFile(caFile)
	must(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
