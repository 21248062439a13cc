package experiment

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/api"
	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/watch"
	"github.com/breakerd/breakerd/pkg/client"
)

// The fleet is real clients, a real replica and real Redis, on testing/synctest's
// clock. That clock moves only when every goroutine waits on a channel or a
// timer, so nothing here may wait for long on a socket.

// hop is the network's delay each way between a client and the replica.
const hop = 500 * time.Microsecond

var quiet = slog.New(slog.DiscardHandler)

// startFleet returns each instance's breaker, and a function that stops them all.
func startFleet(t *testing.T, redisURL string, instances int, policy client.Policy) (breakers []*client.Breaker, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	st, err := store.Open(store.Address{URL: redisURL}, store.Options{
		Namespace: store.NewID(), Clock: func() int64 { return time.Now().UnixMilli() }, Dial: dialer(make(chan struct{}, 1)),
	})
	Must(t, err)
	reports := ingest.New(st)
	replica := &api.API{
		Store: st, Mirror: watch.New(st, quiet, reports.Depart), Reports: reports, Config: func() *config.Config { return &config.Config{} },
		MaxBody: api.DefaultMaxBody, MaxStreams: api.DefaultMaxStreams, Closing: ctx,
	}
	var running sync.WaitGroup
	running.Go(func() { replica.Mirror.Run(ctx) })
	running.Go(func() { replica.Reports.Run(ctx) })
	replica.Mirror.AwaitFirstAttempt()

	link := &http.Client{Transport: inMemory{replica.Router()}}
	var clients []*client.Client
	for i := range instances {
		c, err := client.New(client.Config{Servers: []string{"localhost"}, Instance: fmt.Sprint("web-", i), Logger: quiet, HTTPClient: link})
		Must(t, err)
		b, err := c.Breaker("dep", client.WithPolicy(policy))
		Must(t, err)
		clients, breakers = append(clients, c), append(breakers, b)
	}
	return breakers, func() {
		var closing sync.WaitGroup
		for _, c := range clients {
			Must(t, c.Status().Err)
			closing.Go(func() { _ = c.Close() })
		}
		closing.Wait()
		cancel()
		running.Wait()
		Must(t, st.Close())
	}
}

// inMemory carries HTTP to a handler.
type inMemory struct{ handler http.Handler }

func (m inMemory) RoundTrip(request *http.Request) (*http.Response, error) {
	time.Sleep(hop)
	defer time.Sleep(hop)
	recorder := httptest.NewRecorder()
	if request.URL.Path != "/v1/watch" {
		m.handler.ServeHTTP(recorder, request)
		return recorder.Result(), nil
	}
	events, stream := io.Pipe()
	go func() {
		m.handler.ServeHTTP(streamWriter{recorder, stream}, request)
		_ = stream.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: events}, nil
}

type streamWriter struct {
	*httptest.ResponseRecorder
	stream io.Writer
}

func (w streamWriter) Write(p []byte) (int, error)    { return w.stream.Write(p) }
func (streamWriter) SetWriteDeadline(time.Time) error { return nil }

// redisConn is a connection to Redis. Once subscribed, it reads its socket only
// after another connection has had a reply, when something may have been published.
type redisConn struct {
	net.Conn
	replied, closed chan struct{}
	subscription    *bufio.Reader
	published       bytes.Buffer
}

func dialer(replied chan struct{}) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return &redisConn{Conn: conn, replied: replied, closed: make(chan struct{})}, err
	}
}

func (c *redisConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("\r\nsubscribe\r\n")) {
		c.subscription = bufio.NewReader(c.Conn)
		defer c.noteReply()
	}
	return c.Conn.Write(p)
}

func (c *redisConn) noteReply() {
	select {
	case c.replied <- struct{}{}:
	default:
	}
}

func (c *redisConn) Read(p []byte) (int, error) {
	if c.subscription == nil {
		defer c.noteReply()
		return c.Conn.Read(p)
	}
	for c.published.Len() == 0 {
		select {
		case <-c.closed:
			return 0, net.ErrClosed
		case <-c.replied:
		}
		if err := c.catchUp(); err != nil {
			return 0, err
		}
	}
	return c.published.Read(p)
}

// catchUp takes what has been published, which is all that comes before the answer to a ping.
func (c *redisConn) catchUp() error {
	const pong = "*2\r\n$4\r\npong\r\n$0\r\n\r\n"
	_, err := io.WriteString(c.Conn, "PING\r\n")
	for err == nil && !bytes.HasSuffix(c.published.Bytes(), []byte(pong)) {
		var line []byte
		line, err = c.subscription.ReadSlice('\n')
		c.published.Write(line)
	}
	if err == nil {
		c.published.Truncate(c.published.Len() - len(pong))
	}
	return err
}

func (c *redisConn) Close() error {
	close(c.closed)
	return c.Conn.Close()
}

// Deadlines on this clock mean nothing to a socket.
func (*redisConn) SetReadDeadline(time.Time) error  { return nil }
func (*redisConn) SetWriteDeadline(time.Time) error { return nil }
