package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// slowUpkeep is when a driver's housekeeping is taken to be waiting on the database.
const slowUpkeep = 20 * time.Millisecond

// resettingConn is a connection whose driver resets it between uses. That can take a round trip, as pgx's ping does.
type resettingConn struct{ *conn }

// ResetSession cannot refuse, because database/sql would go on without the reset.
// So unless the circuit is closed, the reset waits until the next step is admitted.
func (c resettingConn) ResetSession(ctx context.Context) error {
	if c.resetDue = c.connector.breaker.State() != client.Closed; c.resetDue {
		return nil
	}
	return c.upkeep(ctx, c.Conn.(driver.SessionResetter).ResetSession)
}

// afterReset runs work, after the reset that was put off, if there was one. Like database/sql it heeds only ErrBadConn.
func afterReset[T any](ctx context.Context, c *conn, work func(context.Context) (T, error)) (result T, err error) {
	if c.resetDue {
		if err := c.Conn.(driver.SessionResetter).ResetSession(ctx); errors.Is(err, driver.ErrBadConn) {
			return result, err
		}
		c.resetDue = false
	}
	return work(ctx)
}

// upkeep runs housekeeping that usually takes no time, and so would only double the count of calls.
// Once it has taken a while it becomes a call, with a deadline and a verdict.
func (c *conn) upkeep(ctx context.Context, work func(context.Context) error) error {
	workCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	finished, released := make(chan struct{}), make(chan struct{})
	slow := time.AfterFunc(slowUpkeep, func() {
		defer close(released)
		permit, err := c.connector.breaker.Allow(adapter.Paid(adapter.MustRun(ctx)))
		if err != nil {
			return
		}
		select {
		case <-finished:
		case <-permit.Context().Done():
		}
		if err := permit.Context().Err(); err != nil {
			permit.Verdict(err)
			cancel()
		}
		permit.Finish(client.Ignored)
	})
	defer func() {
		close(finished)
		if !slow.Stop() {
			<-released // or the statement that follows could find the bulkhead full
		}
	}()
	return work(workCtx)
}
