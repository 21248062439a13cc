package simulate

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// hop is the network's delay each way between a client and the replica.
const hop = 500 * time.Microsecond

// network carries one process's HTTP to a handler, in memory, until the process dies.
type network struct {
	handler http.Handler
	alive   context.Context
}

func (n network) RoundTrip(request *http.Request) (*http.Response, error) {
	if time.Sleep(hop); n.alive.Err() != nil {
		return nil, net.ErrClosed
	}
	defer time.Sleep(hop)
	recorder := httptest.NewRecorder()
	if request.URL.Path != "/v1/watch" {
		n.handler.ServeHTTP(recorder, request)
		return recorder.Result(), nil
	}
	ctx, cancel := context.WithCancel(request.Context())
	events, stream := io.Pipe()
	stop := context.AfterFunc(n.alive, cancel)
	go func() {
		defer stop()
		defer cancel()
		n.handler.ServeHTTP(streamWriter{recorder, stream}, request.WithContext(ctx))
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
