// Package sqlbreaker guards a database/sql driver with a breaker.
//
//	db := sql.OpenDB(sqlbreaker.Wrap(b, connector))
//
// Connects, pings, prepares, queries and the start of a transaction can be
// refused. A transaction that has begun never is: its statements, commit and
// rollback always run, and are counted when the breaker admits them.
//
// Lost connections, timeouts and a server that is shutting down or out of
// resources are failures. Whatever else the database says, such as no rows, a
// constraint violation or a syntax error, is a success. A connect or a prepare
// that succeeds is ignored, so that it cannot hide queries that time out. A
// query lasts, and holds its slot and deadline, until its rows are closed.
//
// [sql.Conn.Raw] gives a wrapper, whose method Unwrap() driver.Conn returns the
// driver's own connection.
package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"

	"github.com/breakerd/breakerd/pkg/client"
)

// Option configures [Wrap].
type Option func(*connector)

// WithFailures makes more errors count as failures, such as a driver's own
// code for too many connections.
func WithFailures(isFailure func(error) bool) Option {
	return func(c *connector) { c.alsoFails = isFailure }
}

type connector struct {
	next      driver.Connector
	breaker   *client.Breaker
	alsoFails func(error) bool
}

// Wrap returns a connector whose connections are guarded by b.
func Wrap(b *client.Breaker, next driver.Connector, opts ...Option) driver.Connector {
	c := &connector{next: next, breaker: b}
	for _, opt := range opts {
		if opt != nil {
			opt(c)
		}
	}
	return c
}

var (
	errPanicked = errors.New("the driver panicked")
	// errNoVerdict is an error that every breaker ignores.
	errNoVerdict = context.Canceled
)

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.next == nil {
		return nil, errors.New("sqlbreaker: the connector is nil")
	}
	permit, err := c.breaker.Allow(ctx)
	if err != nil {
		return nil, err
	}
	defer permit.Done(errPanicked)
	raw, err := c.next.Connect(permit.Context())
	switch {
	case err == nil:
		permit.Verdict(errNoVerdict)
		return wrapConn(c, raw), nil
	case sqlState(err) == "" || c.isFailure(err):
		permit.Verdict(err)
	default:
		permit.Verdict(nil)
	}
	return nil, err
}

func (c *connector) Driver() driver.Driver { return c.next.Driver() }

func (c *connector) Close() error {
	if closer, ok := c.next.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (c *connector) isFailure(err error) bool {
	for _, lost := range []error{driver.ErrBadConn, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed} {
		if errors.Is(err, lost) {
			return true
		}
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	// Connection exception, insufficient resources, operator intervention
	// (which includes a statement timeout), and system error.
	switch state := sqlState(err); state[:min(2, len(state))] {
	case "08", "53", "57", "58":
		return true
	}
	return c.alsoFails != nil && c.alsoFails(err)
}

func sqlState(err error) string {
	type coded interface {
		error
		SQLState() string
	}
	if e, ok := errors.AsType[coded](err); ok {
		return e.SQLState()
	}
	return ""
}
