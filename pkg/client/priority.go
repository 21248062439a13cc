package client

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
)

// Priority says which calls are served first, across the whole fleet, whenever permits are scarce.
type Priority string

// The priorities, highest first. A call is Normal unless its context says otherwise.
const (
	Critical   = Priority(state.Critical)
	Normal     = Priority(state.Normal)
	Background = Priority(state.Background)
)

// sawBadTerms is set once any context has been given a bad priority or cost.
// Until then a free call need not search its context for one.
var sawBadTerms atomic.Bool

// ContextWithPriority gives a priority to every call that is made with the context, on any
// breaker and through any adapter. With an unknown priority those calls return an error.
func ContextWithPriority(ctx context.Context, priority Priority) context.Context {
	known, err := state.ParsePriority(string(priority))
	if err != nil {
		sawBadTerms.Store(true)
	}
	return adapter.WithTerms(ctx, func(t *adapter.Terms) { t.Priority, t.BadPriority = slices.Index(state.Priorities[:], known), err })
}

// ContextWithCost says how many permits of a RateLimit each call that is made with the context takes, such as
// the tokens of a prompt. The default is 1. With a cost below 1, or above the whole limit, those calls return an error.
func ContextWithCost(ctx context.Context, cost int) context.Context {
	if state.CheckCost(int64(cost), 0) != nil {
		sawBadTerms.Store(true)
	}
	return adapter.WithTerms(ctx, func(t *adapter.Terms) { t.Cost = int64(cost) })
}

// checkTerms says why no call can be made on these terms, or returns nil.
func (b *Breaker) checkTerms(terms *adapter.Terms, maxCost int64) error {
	err := terms.BadPriority
	if err == nil {
		err = state.CheckCost(terms.Cost, maxCost)
	}
	if err != nil {
		return fmt.Errorf("breakerd: breaker %s: %w", b.name, err)
	}
	return nil
}
