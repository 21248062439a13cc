package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/breakerd/breakerd/pkg/client"
)

// keepProbeFor is how long a transaction keeps a probe between two steps.
const keepProbeFor = 100 * time.Millisecond

type tx struct {
	next     driver.Tx
	conn     *conn
	ctx      context.Context
	cancel   context.CancelFunc
	readOnly bool
	// worked and failed are set once a statement has, and ending by the commit or rollback.
	worked, failed, ending bool
	// probe is the step that last held the transaction's probe, until giveBack fires.
	probe    *step
	giveBack *time.Timer
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	t := &tx{conn: c, readOnly: opts.ReadOnly}
	// Drivers keep this context for the commit, so the call's deadline may cancel it only while BEGIN runs.
	t.ctx, t.cancel = context.WithCancel(ctx)
	_, err := guard(ctx, c, "", client.Ignored, func(ctx context.Context) (_ struct{}, err error) {
		defer context.AfterFunc(ctx, t.cancel)()
		if t.next, err = c.begin(t.ctx, opts); err == nil {
			c.tx = t
		} else if ctx.Err() != nil {
			err = ctx.Err()
		}
		return struct{}{}, err
	})
	if err != nil {
		t.cancel()
		return nil, err
	}
	return t, nil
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

// keepProbe saves a probe that has proved nothing for the next step. If BEGIN gave it back,
// one transaction after another would begin, and none of their statements could be refused.
func (t *tx) keepProbe(s *step) {
	wait := keepProbeFor
	if deadline, has := s.ctx.Deadline(); has {
		wait = min(wait, time.Until(deadline)/4)
	}
	s.handedOn = true
	t.probe, t.giveBack = s, time.AfterFunc(wait, func() { s.permit.Finish(client.Ignored) })
}

// takeProbe starts a step on the probe that was kept, or returns nil if there is none.
func (t *tx) takeProbe(ctx context.Context) *step {
	kept := t.probe
	if t.probe = nil; kept == nil || !t.giveBack.Stop() {
		return nil
	}
	var cancel context.CancelFunc
	if deadline, has := kept.permit.Context().Deadline(); has {
		ctx, cancel = context.WithDeadline(ctx, deadline)
	}
	s := startStep(ctx, kept.permit, kept.call)
	s.cancel = cancel
	return s
}

// Commit is a success only if it commits work that succeeded.
func (t *tx) Commit() error {
	if t.worked && !t.failed {
		return t.end(t.next.Commit, client.Success)
	}
	return t.end(t.next.Commit, client.Ignored)
}

func (t *tx) Rollback() error { return t.end(t.next.Rollback, client.Ignored) }

func (t *tx) end(run func() error, answered client.Outcome) error {
	defer t.cancel()
	defer func() { t.conn.tx = nil }()
	t.ending = true
	_, err := guard(t.ctx, t.conn, "", answered, func(context.Context) (struct{}, error) { return struct{}{}, run() })
	return err
}
