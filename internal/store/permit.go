package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Permit decides one call, creating the breaker if needed. A cost that the rate_limit can never grant is an [ErrCost].
func (s *Store) Permit(ctx context.Context, request state.PermitRequest) (state.Decision, state.View, error) {
	policy := "-"
	if request.Policy != nil {
		policy = encodeLayer(*request.Policy)
	}
	c := &call{
		script: permitScript, name: request.Breaker, creation: withinLimit, detail: viewOnly,
		args: []string{
			encodeInstance(request.Instance), policy, request.ID, bit(request.SelfCounting),
			string(cmp.Or(request.Priority, state.Normal)), itoa(cmp.Or(request.Cost, 1)),
		},
	}
	if s.run(ctx, c); c.err != nil {
		return state.Decision{}, state.View{}, c.err
	}
	counts, decision, _ := strings.Cut(c.result, "|")
	effect := c.effect()
	effect.setCounted(counts)
	s.opts.Observe(effect)
	p := parts(decision, ",", 5)
	if p[4] == "cost" { // the limit is in the place of the wait
		return state.Decision{}, c.view, fmt.Errorf("%w: %w", ErrCost, state.CheckCost(request.Cost, atoi(p[2])))
	}
	return state.Decision{Allowed: p[0] == "1", Probe: p[1] == "1", RetryAfter: atoi(p[2]), Serial: atoi(p[3]), Reason: state.Reason(p[4])}, c.view, nil
}
