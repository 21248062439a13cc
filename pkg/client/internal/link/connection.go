package link

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptrace"
	"sync/atomic"
)

// connection is the one that carries a stream. Cancelling a request closes it on
// HTTP/1.1, but HTTP/2 keeps it, and would send every later request down the same black hole.
type connection struct{ conn atomic.Pointer[net.Conn] }

// trace returns a context that notes the connection of a request.
func (c *connection) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { c.conn.Store(&info.Conn) }})
}

// closeIfSilent closes the connection if the stream ended because nothing had come over it.
func (c *connection) closeIfSilent(stream context.Context) {
	held, cause := c.conn.Load(), context.Cause(stream)
	if held == nil || !errors.Is(cause, errSilent) && !errors.Is(cause, ErrThawed) {
		return
	}
	conn := *held
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // closing TLS writes, which can block
	}
	_ = conn.Close() // it may be closed already
}
