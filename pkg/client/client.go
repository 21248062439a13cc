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

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
	"github.com/breakerd/breakerd/pkg/client/internal/events"
	"github.com/breakerd/breakerd/pkg/client/internal/link"
)

const (
	// closeTimeout bounds how long Close tries to send what is pending.
	closeTimeout = time.Second
	// longestWait is the longest that a call waits on the service, for a first view and for permits together.
	longestWait = core.LongestWait * time.Millisecond
)

// Client connects a process to the fleet. Make one, and share it: it and its
// breakers are safe for concurrent use.
type Client struct {
	instance string
	born     time.Time
	disabled bool
	match    state.Patterns
	// ownsTransport says that the client made its HTTP transport, and so closes it.
	ownsTransport bool

	events   *events.Dispatcher
	link     *link.Link
	registry registry
	reporter reporter
	thaw     thaw
	observer atomic.Pointer[adapter.Observer]

	// starting ends when calls no longer wait for the first snapshot, running when
	// Close begins, and sending when Close stops waiting for the last report.
	starting, running, sending context.Context
	started, stop, abandon     context.CancelFunc
	startOnce, closeOnce       sync.Once
	workersMu                  sync.Mutex
	workers                    sync.WaitGroup
}

// New returns a client, which connects in the background. It fails only on a
// bad Config: the service need not be up, now or ever.
func New(config Config) (*Client, error) {
	c := &Client{born: time.Now(), events: events.New(cmp.Or(config.Logger, slog.Default()))}
	servers, err := c.configure(config)
	if err != nil {
		return nil, fmt.Errorf("breakerd: %w", err)
	}
	c.starting, c.started = context.WithCancel(context.Background())
	c.running, c.stop = context.WithCancel(context.Background())
	c.sending, c.abandon = context.WithCancel(context.Background())
	c.registry.init()
	c.reporter.init()
	c.link = link.New(link.Config{
		Servers: servers, Client: newID(), Match: config.Match, Now: c.now,
		OnView: c.receiveView, OnSnapshot: c.receiveSnapshot, OnStatus: c.linkChanged,
	})
	c.spawn(c.collect)
	if len(servers) == 0 {
		c.endStartup()
		return c, nil
	}
	// The stream stays open until the last report is in, or the service would take this process to have left before it.
	streaming, endStream := context.WithCancel(c.sending)
	c.spawn(func() { c.link.Follow(streaming) })
	c.spawn(c.watchForThaw)
	c.spawn(func() {
		defer endStream()
		link.Sleep(c.starting, longestWait)
		c.endStartup()
		c.send()
	})
	return c, nil
}

// configure returns the servers. A client that is offline or disabled has none.
func (c *Client) configure(config Config) (servers []wire.Endpoint, err error) {
	if config.HTTPClient != nil {
		if kit, ok := config.HTTPClient.Transport.(*adapter.Offline); ok {
			kit.Push = c.receiveView
			return nil, nil
		}
	}
	if c.disabled, err = disabledByEnvironment(); err != nil {
		return nil, err
	}
	if c.disabled {
		c.events.Log(slog.LevelWarn, "breakerd is disabled by BREAKERD_DISABLED; every call passes through")
		return nil, nil
	}
	if c.instance, err = config.instance(); err != nil {
		return nil, err
	}
	if c.match, err = config.patterns(); err != nil {
		return nil, err
	}
	c.ownsTransport = config.HTTPClient == nil
	return config.endpoints()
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
// client's goroutines. Calls that wait for a permit are refused, and its breakers keep working, disconnected.
// It can be called more than once, and the error is always nil.
func (c *Client) Close() error {
	c.closeOnce.Do(func() {
		c.workersMu.Lock()
		c.stop()
		c.workersMu.Unlock()
		c.endStartup()
		giveUp := time.AfterFunc(closeTimeout, c.abandon)
		c.workers.Wait()
		giveUp.Stop()
		c.abandon()
		c.events.Close()
		c.link.Disconnect(errClosed)
		c.collectTouched()
		if c.ownsTransport {
			c.link.Servers[0].HTTP.CloseIdleConnections()
		}
	})
	return nil
}

// elapsed is the client's only clock. It is monotonic, and never 0, which means "not timed".
func (c *Client) elapsed() time.Duration { return time.Since(c.born) + 1 }

// now is elapsed in the core's milliseconds, which start at 1.
func (c *Client) now() int64 { return c.elapsed().Milliseconds() + 1 }

func newID() string { return rand.Text()[:12] }
