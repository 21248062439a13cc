package client

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/breakerd/breakerd/internal/protocol"
)

// servers is the list of replicas. Everything goes to one until it fails.
type servers struct {
	all []protocol.Endpoint
	// owned says that the HTTP transport is the client's own.
	owned bool
	turn  atomic.Uint64
}

// pick returns the replica in use, and a function that moves on from it.
func (s *servers) pick() (endpoint protocol.Endpoint, failed func()) {
	turn := s.turn.Load()
	return s.all[turn%uint64(len(s.all))], func() { s.turn.CompareAndSwap(turn, turn+1) }
}

func (s *servers) close() {
	if s.owned {
		s.all[0].HTTP.CloseIdleConnections()
	}
}

func post[Reply protocol.Receipt | protocol.Permit](ctx context.Context, s *servers, path string, body []byte) (Reply, error) {
	endpoint, failed := s.pick()
	reply, err := protocol.Call[Reply](ctx, endpoint, http.MethodPost, path, body)
	if err != nil {
		failed()
	}
	return reply, err
}
