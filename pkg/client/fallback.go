package client

import (
	"context"
	"errors"
	"log/slog"
)

// CallWithFallback is [Call], except that when the call is refused or fails it
// returns what fallback does. The cause is the refusal or the call's error; the
// context is the caller's, without CallTimeout. An error that the classifier
// calls a success, and the caller's own cancellation, are returned as they are.
//
// Each use of a fallback is counted in [Stats], and one a minute is logged.
func CallWithFallback[T any](ctx context.Context, b *Breaker, fn func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (value T, err error) {
	if fallback == nil {
		return value, errNilFunction
	}
	var c call
	if value, err = runValue(ctx, b, &c, fn); c.fallsBack(err) {
		return fallback(ctx, err)
	}
	return value, err
}

// DoWithFallback is [CallWithFallback] for a function that returns no value.
func (b *Breaker) DoWithFallback(ctx context.Context, fn func(context.Context) error,
	fallback func(ctx context.Context, cause error) error,
) error {
	if fallback == nil {
		return errNilFunction
	}
	var c call
	err := b.run(ctx, &c, fn)
	if c.fallsBack(err) {
		return fallback(ctx, err)
	}
	return err
}

// fallsBack reports whether the call's error calls for a fallback, and notes it if so.
func (c *call) fallsBack(err error) bool {
	b := c.breaker
	if err == nil || b == nil {
		return false
	}
	if c.unguarded {
		c.outcome = c.classify(err, b.options.classify)
	}
	if !errors.Is(err, ErrRefused) && (c.outcome != Failure || errors.Is(err, context.Canceled)) {
		return false
	}
	total := b.fallbacks.Add(1)
	if b.fallbackLog.Due(b.client.now()) {
		// The call's own error is not logged: it may hold a URL with a secret.
		cause := "failure"
		if refusal, ok := errors.AsType[*RefusedError](err); ok {
			cause = string(refusal.Reason)
		}
		b.client.events.Log(slog.LevelWarn, "using a fallback", slog.String("breaker", b.name), slog.String("cause", cause), slog.Int64("total", total))
	}
	return true
}
