// Package sequel marks a call that continues one which a breaker has admitted,
// without the client exporting a way to do so. A ramp lets such a call through,
// or work of several steps would have to win a draw for each.
package sequel

import "context"

type key struct{}

// Mark returns a context for a sequel.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, key{}) }

// Is reports whether ctx is a sequel's.
func Is(ctx context.Context) bool { return ctx.Value(key{}) != nil }
