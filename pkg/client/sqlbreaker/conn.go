package sqlbreaker

import (
	"context"
	"database/sql/driver"

	"github.com/breakerd/breakerd/pkg/client"
)

// conn has every optional interface whose absence it can imitate.
// database/sql never uses one connection concurrently.
type conn struct {
	driver.Conn
	connector *connector
	// tx is the transaction in progress, or nil.
	tx *tx
	// midway is set after a step that only leads to another: a connect, a prepare, or one that the driver skipped.
	midway bool
	// answered is set once a statement or a ping has worked on this connection.
	answered bool
	// resetDue is set while the driver's ResetSession waits for the next step to be admitted.
	resetDue bool
}

// wrapConn adds the two interfaces whose mere presence changes what database/sql does.
func wrapConn(owner *connector, raw driver.Conn) driver.Conn {
	c := &conn{Conn: raw, connector: owner, midway: true}
	_, resets := raw.(driver.SessionResetter)
	validator, validates := raw.(driver.Validator)
	switch {
	case resets && validates:
		return struct {
			resettingConn
			driver.Validator
		}{resettingConn{c}, validator}
	case resets:
		return resettingConn{c}
	case validates:
		return struct {
			*conn
			driver.Validator
		}{c, validator}
	}
	return c
}

// Unwrap returns the driver's own connection.
func (c *conn) Unwrap() driver.Conn { return c.Conn }

func (c *conn) Ping(ctx context.Context) error {
	pinger, ok := c.Conn.(driver.Pinger)
	if !ok {
		return nil
	}
	_, err := guard(ctx, c, "", client.Ignored, func(ctx context.Context) (struct{}, error) { return struct{}{}, pinger.Ping(ctx) })
	c.answered = c.answered || err == nil
	return err
}

func (c *conn) CheckNamedValue(value *driver.NamedValue) error {
	if checker, ok := c.Conn.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(value)
	}
	return driver.ErrSkip
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	execer, ok := c.Conn.(driver.ExecerContext)
	if !ok {
		return nil, driver.ErrSkip
	}
	return guard(ctx, c, query, client.Success, func(ctx context.Context) (driver.Result, error) { return execer.ExecContext(ctx, query, args) })
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	queryer, ok := c.Conn.(driver.QueryerContext)
	if !ok {
		return nil, driver.ErrSkip
	}
	return c.guardRows(ctx, query, func(ctx context.Context) (driver.Rows, error) { return queryer.QueryContext(ctx, query, args) })
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	raw, err := guard(ctx, c, query, client.Ignored, func(ctx context.Context) (driver.Stmt, error) {
		if preparer, ok := c.Conn.(driver.ConnPrepareContext); ok {
			return preparer.PrepareContext(ctx, query)
		}
		return c.Prepare(query)
	})
	if err != nil {
		return nil, err
	}
	c.midway = true
	return wrapStmt(c, raw, query), nil
}
