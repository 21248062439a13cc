package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// conn has every optional interface whose absence it can imitate.
// database/sql never uses one connection concurrently.
type conn struct {
	driver.Conn
	connector *connector
	inTx      bool
	// midway is set after a step that only leads to another: a connect, a prepare, or one that the driver skipped.
	midway bool
	// answered is set once a query or a commit has worked on this connection.
	answered bool
}

// wrapConn adds the two interfaces whose mere presence changes what database/sql does.
func wrapConn(owner *connector, raw driver.Conn) driver.Conn {
	c := &conn{Conn: raw, connector: owner, midway: true}
	resetter, resets := raw.(driver.SessionResetter)
	validator, validates := raw.(driver.Validator)
	switch {
	case resets && validates:
		return struct {
			*conn
			driver.SessionResetter
			driver.Validator
		}{c, resetter, validator}
	case resets:
		return struct {
			*conn
			driver.SessionResetter
		}{c, resetter}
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

// admit returns a nil permit for work that must run although the breaker does not admit it.
func (c *conn) admit(ctx context.Context) (*client.Permit, context.Context, error) {
	b := c.connector.breaker
	if c.inTx && b.State() != client.Closed {
		return nil, ctx, nil
	}
	if c.midway || c.inTx {
		ctx = adapter.LaterStep(ctx)
	}
	c.midway = false
	permit, err := b.Allow(ctx)
	if err == nil {
		return permit, permit.Context(), nil
	} else if c.inTx {
		err = nil
	}
	return nil, ctx, err
}

// verdict turns a driver's error into one that the breaker will read the same way.
func (c *conn) verdict(ctx context.Context, err error) error {
	if errors.Is(err, driver.ErrSkip) {
		c.midway = true
		return errNoVerdict
	}
	// A pooled connection may have died long ago. database/sql tries another, which gives the verdict.
	if errors.Is(err, driver.ErrBadConn) && c.answered && !c.inTx {
		return errNoVerdict
	}
	// Some drivers report a lost connection with an error of their own, but admit to it here.
	if validator, ok := c.Conn.(driver.Validator); err == nil || ctx.Err() != nil || c.connector.isFailure(err) || ok && !validator.IsValid() {
		return err
	}
	return nil
}

// guard runs work as one call, whose verdict is onSuccess if there is no error.
func guard[T any](ctx context.Context, c *conn, onSuccess error, work func(context.Context) (T, error)) (result T, err error) {
	permit, ctx, err := c.admit(ctx)
	if err != nil {
		return result, err
	}
	defer permit.Done(errPanicked)
	if result, err = work(ctx); err == nil {
		c.answered = c.answered || onSuccess == nil
		permit.Verdict(onSuccess)
	} else {
		permit.Verdict(c.verdict(ctx, err))
	}
	return result, err
}

func (c *conn) Ping(ctx context.Context) error {
	pinger, ok := c.Conn.(driver.Pinger)
	if !ok {
		return nil
	}
	_, err := guard(ctx, c, nil, func(ctx context.Context) (struct{}, error) { return struct{}{}, pinger.Ping(ctx) })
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
	return guard(ctx, c, nil, func(ctx context.Context) (driver.Result, error) { return execer.ExecContext(ctx, query, args) })
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	queryer, ok := c.Conn.(driver.QueryerContext)
	if !ok {
		return nil, driver.ErrSkip
	}
	return c.guardRows(ctx, func(ctx context.Context) (driver.Rows, error) { return queryer.QueryContext(ctx, query, args) })
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	raw, err := guard(ctx, c, errNoVerdict, func(ctx context.Context) (driver.Stmt, error) {
		if preparer, ok := c.Conn.(driver.ConnPrepareContext); ok {
			return preparer.PrepareContext(ctx, query)
		}
		return c.Prepare(query)
	})
	if err != nil {
		return nil, err
	}
	c.midway = true
	return wrapStmt(c, raw), nil
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	// Drivers keep this context for the commit, so the call's deadline may cancel it only while BEGIN runs.
	txCtx, cancel := context.WithCancel(ctx)
	raw, err := guard(ctx, c, beginVerdict(c), func(ctx context.Context) (driver.Tx, error) {
		defer context.AfterFunc(ctx, cancel)()
		raw, err := c.begin(txCtx, opts)
		if err != nil && ctx.Err() != nil {
			err = ctx.Err()
		}
		return raw, err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	c.inTx = true
	return &tx{next: raw, conn: c, ctx: txCtx, cancel: cancel}, nil
}

// beginVerdict ignores a successful BEGIN, unless it is a probe: nothing else in a transaction can be one.
func beginVerdict(c *conn) error {
	if c.connector.breaker.State() == client.Closed {
		return errNoVerdict
	}
	return nil
}

func (c *conn) begin(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if beginner, ok := c.Conn.(driver.ConnBeginTx); ok {
		return beginner.BeginTx(ctx, opts)
	}
	if opts != (driver.TxOptions{}) {
		return nil, errors.New("sqlbreaker: the driver supports no isolation levels and no read-only transactions")
	}
	return c.Begin()
}

type tx struct {
	next   driver.Tx
	conn   *conn
	ctx    context.Context
	cancel context.CancelFunc
}

func (t *tx) Commit() error   { return t.finish(t.next.Commit, nil) }
func (t *tx) Rollback() error { return t.finish(t.next.Rollback, errNoVerdict) }

func (t *tx) finish(step func() error, onSuccess error) error {
	defer t.cancel()
	_, err := guard(t.ctx, t.conn, onSuccess, func(context.Context) (struct{}, error) { return struct{}{}, step() })
	t.conn.inTx = false
	return err
}
