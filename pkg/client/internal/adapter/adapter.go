// Package adapter holds what the client's own subpackages need of it, and applications should not have.
package adapter

import (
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
