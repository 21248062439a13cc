// Package sqlbreaker guards a database/sql driver with a breaker.
//
//	db := sql.OpenDB(sqlbreaker.Wrap(b, connector))
//
// Connects, pings, prepares, queries and the start of a transaction can be
// refused. A transaction that has begun never is: its statements, commit and
// rollback always run, and are counted when the breaker admits them.
//
// Under a RateLimit each statement takes one permit, however many steps its driver
// needs. One in a transaction does not wait for it, and later calls pay it back.
//
// Lost connections, timeouts, lock timeouts and a server that is read-only,
// shutting down or out of resources are failures. Whatever else the database says
// to a statement, such as no rows, a constraint violation or a syntax error, is a success.
// A connect, ping, prepare, begin or rollback that works proves nothing about
// statements, and is ignored. So is an error that the driver finds in the caller's
// arguments. A query holds its slot and deadline until its rows are closed.
//
// The failing SQLSTATEs are classes 08, 53, 57 and 58, 55P03 and 25006, and MySQL's numbers
// for the same troubles count alike. A refused login, a write in a ReadOnly transaction and
// a pooled connection that turns out dead are ignored. It is tested with pgx and lib/pq on
// PostgreSQL, and with go-sql-driver/mysql on MariaDB.
//
// A step is a failure at its deadline, but its caller still waits for the driver: lib/pq blocks while its
// server is frozen, and any driver may block in a commit. A driver's own pings are under CallTimeout too.
//
// [sql.Conn.Raw] gives a wrapper, whose method Unwrap() driver.Conn returns the
// driver's own connection.
package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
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

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.next == nil {
		return nil, errors.New("sqlbreaker: the connector is nil")
	}
	permit, err := c.breaker.Allow(ctx)
	if err != nil {
		return nil, err
	}
	s := startStep(permit.Context(), permit, adapter.Adapt(permit))
	defer s.release()
	raw, err := c.next.Connect(s.ctx)
	// A server that turns down a login has answered, but has done no work.
	if code := codeOf(err); err != nil && (code == errorCode{} || c.isFailure(err, code)) {
		s.call.Fail(err, kindOf(err))
	}
	permit.Finish(client.Ignored)
	if err != nil {
		return nil, err
	}
	return wrapConn(c, raw), nil
}

func (c *connector) Driver() driver.Driver { return c.next.Driver() }

func (c *connector) Close() error {
	if closer, ok := c.next.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
