package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/offline"
	"github.com/breakerd/breakerd/internal/state"
)

// closePatience bounds how long Close tries to send what is pending.
const closePatience = time.Second

// Client connects a process to the fleet. Make one, and share it: it and its
// breakers are safe for concurrent use.
type Client struct {
	instance string
	born     time.Time
	disabled bool
	servers  servers
	notifier *notifier

	link     link
	registry registry
	reporter reporter

	// running ends with Close; sending ends when Close stops waiting for the last report.
	running, sending context.Context
	stop, abandon    context.CancelFunc
	closeOnce        sync.Once
	workersMu        sync.Mutex
	workers          sync.WaitGroup
	// storeAhead is the store's time less this client's; 0 until it is known.
	storeAhead atomic.Int64
}

// New returns a client, which connects in the background. It fails only on a
// bad Config: the service need not be up, now or ever.
func New(config Config) (*Client, error) {
	c := &Client{born: time.Now(), notifier: &notifier{logger: cmp.Or(config.Logger, slog.Default())}}
	c.running, c.stop = context.WithCancel(context.Background())
	c.sending, c.abandon = context.WithCancel(context.Background())
	c.link.started, c.registry.views, c.registry.configured = make(chan struct{}), map[string]heldView{}, map[string]options{}
	c.reporter.init()
	if err := c.start(config); err != nil {
		return nil, fmt.Errorf("breakerd: %w", err)
	}
	return c, nil
}

func (c *Client) start(config Config) (err error) {
	if config.HTTPClient != nil {
		if kit, ok := config.HTTPClient.Transport.(*offline.Link); ok {
			kit.Push = c.receiveView
			c.endStartup()
			c.spawn(c.collect)
			return nil
		}
	}
	if c.disabled, err = disabledByEnvironment(); err != nil {
		return err
	}
	if c.disabled {
		c.notifier.log(slog.LevelWarn, "breakerd is disabled by BREAKERD_DISABLED; every call passes through")
		c.endStartup()
		c.spawn(c.collect)
		return nil
	}
	if c.instance, err = config.instance(); err != nil {
		return err
	}
	if c.servers.all, err = config.endpoints(); err != nil {
		return err
	}
	c.servers.owned = config.HTTPClient == nil
	c.spawn(c.watch)
	c.spawn(c.collect)
	c.spawn(c.send)
	return nil
}

// spawn runs work on a goroutine that Close waits for. After Close it does nothing.
func (c *Client) spawn(work func()) bool {
	c.workersMu.Lock()
	defer c.workersMu.Unlock()
	if c.running.Err() != nil {
		return false
	}
	c.workers.Go(work)
	return true
}

// Close sends what is pending, for about a second at most, and stops the
// client's goroutines. Its breakers keep working on their local circuits.
// It can be called more than once, and the error is always nil.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.workersMu.Lock()
		c.stop()
		c.workersMu.Unlock()
		giveUp := time.AfterFunc(closePatience, c.abandon)
		c.workers.Wait()
		giveUp.Stop()
		c.abandon()
		c.notifier.close()
		c.cutOff(errClosed)
		c.refreshAll()
		c.servers.close()
	})
	return nil
}

// elapsed is the client's only clock. It is monotonic, and never 0, which means "not timed".
func (c *Client) elapsed() time.Duration { return time.Since(c.born) + 1 }

// now is elapsed in the domain's milliseconds, where 0 would mean never.
func (c *Client) now() int64 { return c.elapsed().Milliseconds() + 1 }

func (c *Client) syncClock(storeNow int64) {
	if storeNow > 0 {
		c.storeAhead.Store(storeNow - c.now())
	}
}

// storeTime converts one of the client's times, or returns 0 if it cannot yet.
func (c *Client) storeTime(at int64) int64 {
	if ahead := c.storeAhead.Load(); ahead != 0 {
		return at + ahead
	}
	return 0
}

func newID() string { return rand.Text()[:12] }

// sleep reports false if the context ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// State is the position of a circuit. It prints as closed, open or half_open.
type State string

// The three states.
const (
	Closed   = State(state.Closed)
	HalfOpen = State(state.HalfOpen)
	Open     = State(state.Open)
)

func (s State) String() string { return string(s) }
