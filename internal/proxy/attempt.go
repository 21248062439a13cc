package proxy

import (
	"context"
	"sync/atomic"
)

// attemptContext is the caller's context, as a breaker should see it.
//
// A caller whose timeout passes just hangs up, which a breaker would ignore as a cancellation. An upstream that
// hangs would then never be noticed. So hanging up while waiting for a reply is a missed deadline here, and
// the breaker excuses it only if it came sooner than healthy replies do.
type attemptContext struct {
	// Context has the values. It must not be cancellable, or a child would take its error in place of ours.
	context.Context
	exchange *exchange
	answered atomic.Bool
	// err is settled when it is first asked for, since a context's error never changes.
	err atomic.Pointer[error]
}

func (c *attemptContext) Done() <-chan struct{} { return c.exchange.caller.Done() }

func (c *attemptContext) Err() error {
	if c.exchange.caller.Err() == nil {
		return nil
	}
	err := context.Canceled
	if !c.answered.Load() && c.exchange.hasWholeRequest() {
		err = context.DeadlineExceeded
	}
	c.err.CompareAndSwap(nil, &err)
	return *c.err.Load()
}

// AfterFunc spares each child context a goroutine.
func (c *attemptContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.exchange.caller, f)
}
