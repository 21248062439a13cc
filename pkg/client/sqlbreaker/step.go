package sqlbreaker

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// step is one call into the driver, under a permit.
type step struct {
	ctx    context.Context
	permit *client.Permit
	call   adapter.Call
	// stopExpiry reports false if the verdict has been given at the deadline.
	stopExpiry func() bool
	// cancel is set if ctx is not the permit's own.
	cancel context.CancelFunc
	// handedOn is set when the permit has gone to a query's rows, or to the transaction's next step.
	handedOn bool
}

// startStep gives the verdict at the deadline. Some drivers do not return while their server is frozen, and none need during a commit.
func startStep(ctx context.Context, permit *client.Permit, call adapter.Call) *step {
	s := &step{ctx: ctx, permit: permit, call: call, stopExpiry: func() bool { return true }}
	if _, has := ctx.Deadline(); has {
		s.stopExpiry = context.AfterFunc(ctx, func() { call.Fail(ctx.Err(), "") })
	}
	return s
}

func (s *step) release() {
	s.stopExpiry()
	if !s.handedOn {
		s.call.Release()
	}
	if s.cancel != nil {
		s.cancel()
	}
}

// admit starts a step. In a transaction it never fails.
func (c *conn) admit(ctx context.Context) (*step, error) {
	midway := c.midway
	c.midway = false
	if c.tx != nil {
		if s := c.tx.takeProbe(ctx); s != nil {
			return s, nil
		}
		ctx = adapter.MustRun(ctx)
	}
	if midway || c.tx != nil && c.tx.ending {
		ctx = adapter.Paid(ctx)
	}
	permit, err := c.connector.breaker.Allow(ctx)
	switch {
	case err == nil:
		ctx = permit.Context()
	case c.tx == nil:
		return nil, err
	default:
		permit = new(client.Permit) // which does nothing
	}
	return startStep(ctx, permit, adapter.Adapt(permit)), nil
}

// guard runs work as one step. answered is its outcome if the database answers, with or without an error.
func guard[T any](ctx context.Context, c *conn, query string, answered client.Outcome, work func(context.Context) (T, error)) (result T, err error) {
	s, err := c.admit(ctx)
	if err != nil {
		return result, err
	}
	defer s.release()
	result, err = afterReset(s.ctx, c, work)
	outcome := c.outcome(s.ctx, query, err)
	if outcome == client.Success {
		outcome = answered
	}
	c.finish(s, outcome, err)
	return result, err
}

// finish gives a step its verdict. The breaker's classifier has the last word on a failure.
func (c *conn) finish(s *step, outcome client.Outcome, err error) {
	c.note(outcome)
	c.midway = errors.Is(err, driver.ErrSkip)
	inTime := s.stopExpiry()
	switch {
	case outcome == client.Failure:
		s.call.Fail(err, kindOf(err))
	case !inTime:
		s.call.Fail(s.ctx.Err(), "")
	case outcome == client.Ignored && c.tx != nil && !c.tx.ending && s.call.IsTrial():
		c.tx.keepProbe(s)
	default:
		s.permit.Finish(outcome)
	}
}

// note remembers what a step has shown of the connection and its transaction.
func (c *conn) note(outcome client.Outcome) {
	c.answered = c.answered || outcome == client.Success
	if t := c.tx; t != nil {
		t.worked, t.failed = t.worked || outcome == client.Success, t.failed || outcome == client.Failure
	}
}
