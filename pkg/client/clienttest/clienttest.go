// Package clienttest gives tests breakers that need no server, and that the
// test can force open or closed.
//
//	b := clienttest.NewBreaker(t, "stripe")
//	b.ForceOpen()
//	err := checkout(b.Breaker) // meets client.ErrRefused
//
// Left alone, a breaker runs its policy on its local circuit. It has the whole of its
// RateLimit, with priorities, costs and MaxWait. The BREAKERD_ variables have no effect here.
package clienttest

import (
	"log/slog"
	"net/http"
	"sync"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// Client is a client with no service, for code that makes its own breakers.
type Client struct {
	*client.Client
	link adapter.Offline

	mu      sync.Mutex
	version int64
}

// NewClient returns a client that is closed when the test ends. Where there is
// no test, as in an Example, pass nil and close it yourself.
func NewClient(t testing.TB) *Client {
	c := &Client{}
	// With an offline link there is nothing that New could reject.
	c.Client, _ = client.New(client.Config{HTTPClient: &http.Client{Transport: &c.link}, Logger: slog.New(slog.DiscardHandler)})
	if t != nil {
		t.Cleanup(func() { _ = c.Close() })
	}
	return c
}

// ForceOpen makes the named breaker refuse every call, from now on, whether or not it exists yet.
func (c *Client) ForceOpen(name string) { c.push(name, state.Open, true) }

// ForceClosed makes the named breaker admit calls however many fail.
func (c *Client) ForceClosed(name string) { c.push(name, state.Closed, true) }

// Reset ends any forcing, and leaves the named breaker closed and empty.
func (c *Client) Reset(name string) {
	c.ForceClosed(name)
	c.push(name, state.Closed, false)
}

func (c *Client) push(name string, to state.State, forced bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version++
	c.link.Push(state.View{Name: name, Version: c.version, State: to, Forced: forced, Forever: forced})
}

// Breaker is one breaker on a client of its own.
type Breaker struct {
	*client.Breaker
	client *Client
}

// NewBreaker returns a breaker, and fails the test on a bad name or option.
func NewBreaker(t testing.TB, name string, opts ...client.Option) *Breaker {
	t.Helper()
	c := NewClient(t)
	b, err := c.Breaker(name, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return &Breaker{Breaker: b, client: c}
}

// ForceOpen makes the breaker refuse every call.
func (b *Breaker) ForceOpen() { b.client.ForceOpen(b.Name()) }

// ForceClosed makes the breaker admit calls however many fail.
func (b *Breaker) ForceClosed() { b.client.ForceClosed(b.Name()) }

// Reset ends any forcing, and leaves the breaker closed and empty.
func (b *Breaker) Reset() { b.client.Reset(b.Name()) }

// Stats returns what the breaker has counted.
func (b *Breaker) Stats() client.Stats { return b.client.Stats()[0] }
