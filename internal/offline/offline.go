// Package offline lets the test kit drive a client that has no service, without
// the client exporting a way to do so.
package offline

import (
	"errors"
	"net/http"

	"github.com/breakerd/breakerd/internal/state"
)

// Link stands in for the service, when it is the transport of a client's HTTPClient.
type Link struct {
	// Push is set by the client, and applies a view as the stream would.
	Push func(state.View)
}

// RoundTrip is never called: an offline client sends nothing.
func (*Link) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.ErrUnsupported }
