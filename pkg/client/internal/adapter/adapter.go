// Package adapter holds what the client's own subpackages need of it, and applications should not have.
package adapter

import (
	"context"
	"errors"
	"net/http"

	"github.com/breakerd/breakerd/internal/state"
)

// Offline stands in for the service, when it is the transport of a client's HTTPClient. The test kit uses it.
type Offline struct {
	// Push is set by the client, and applies a view as the stream would.
	Push func(state.View)
}

// RoundTrip is never called: an offline client sends nothing.
func (*Offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }

type laterStepKey struct{}

// LaterStep marks a call as a later step of an operation that the breaker has admitted.
// While only a share of calls is admitted, such a step is not drawn for again.
func LaterStep(ctx context.Context) context.Context {
	return context.WithValue(ctx, laterStepKey{}, true)
}

// IsLaterStep reports whether ctx came from LaterStep.
func IsLaterStep(ctx context.Context) bool { return ctx.Value(laterStepKey{}) != nil }

type mustRunKey struct{}

// MustRun marks a later step that is never refused, such as a statement in a transaction.
// One that would have been refused runs under CallTimeout, and is evidence for no circuit.
func MustRun(ctx context.Context) context.Context {
	return context.WithValue(LaterStep(ctx), mustRunKey{}, true)
}

// IsMustRun reports whether ctx came from MustRun.
func IsMustRun(ctx context.Context) bool { return ctx.Value(mustRunKey{}) != nil }
