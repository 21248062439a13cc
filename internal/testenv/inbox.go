package testenv

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"
)

// Inbox is a receiver of notifications on loopback. It keeps every request, and answers 200 unless told otherwise.
type Inbox struct {
	URL string

	t       testing.TB
	mu      sync.Mutex
	letters []Letter
	answer  http.HandlerFunc
}

// Letter is one request to an inbox.
type Letter struct {
	Path, Body string
	Header     http.Header
	At         time.Time
}

// ID returns a webhook's id.
func (l Letter) ID() string { return l.Header.Get("webhook-id") }

// NewInbox starts an inbox.
func NewInbox(t testing.TB) *Inbox {
	in := &Inbox{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a test that reads the letter notices
		in.mu.Lock()
		in.letters = append(in.letters, Letter{Path: r.URL.Path, Body: string(body), Header: r.Header, At: time.Now()})
		answer := in.answer
		in.mu.Unlock()
		if answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	in.URL = server.URL
	return in
}

// Answer sets how later requests are answered. Nil means 200.
func (in *Inbox) Answer(answer http.HandlerFunc) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.answer = answer
}

// Hang is an answer that never comes.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Letters returns the requests so far, oldest first.
func (in *Inbox) Letters() []Letter {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.letters)
}

// Await waits for the nth request, counting from 1, and returns it.
func (in *Inbox) Await(n int) Letter {
	in.t.Helper()
	Eventually(in.t, "a notification arrives", func() bool { return len(in.Letters()) >= n })
	return in.Letters()[n-1]
}
