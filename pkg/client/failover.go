package client

import (
	"context"
	"errors"
)

// Failover makes a call to the first of several dependencies, such as regions or providers, whose breaker admits it.
type Failover struct {
	// Breakers are in order of preference.
	Breakers []*Breaker
	// Idempotent says that the call is safe to repeat, so that after a failure it goes to the next dependency too.
	Idempotent bool
}

// Do runs fn with the name of each breaker that it tries. If no dependency serves the call, it returns
// the last failure; or, if all refused, the refusal that ends soonest. An error that is no failure,
// and the end of ctx, stop it at once.
func (f Failover) Do(ctx context.Context, fn func(ctx context.Context, name string) error) error {
	if len(f.Breakers) == 0 {
		return errors.New("breakerd: Failover has no breakers")
	}
	if fn == nil {
		return errNilFunction
	}
	var failure error
	var soonest *RefusedError
	for i, b := range f.Breakers {
		var c call
		started := false
		err := b.run(ctx, &c, func(ctx context.Context) error {
			started = true
			return fn(ctx, b.name)
		})
		if refusal, refused := errors.AsType[*RefusedError](err); refused && !started {
			if soonest == nil || refusal.RetryAfter() < soonest.RetryAfter() {
				soonest = refusal
			}
		} else if started && f.Idempotent && i < len(f.Breakers)-1 && ctx.Err() == nil && c.fallsBack(err) {
			failure = err
		} else {
			return err
		}
	}
	if failure != nil {
		return failure
	}
	return soonest
}
