package adapter

import "context"

// Terms are what a context says of the calls that are made with it. They are one value, so that a call looks once.
type Terms struct {
	// Priority is a position in state.Priorities, unless BadPriority is set.
	Priority    int
	BadPriority error
	Cost        int64
	// Paid marks a later step of a statement that the breaker has admitted. It needs no permit, and no luck in a ramp.
	Paid bool
	// MustRun marks a step that is never refused and never waits, such as a statement in a transaction. It takes permits only
	// under a rate_limit, on credit if need be. One that would have been refused runs under CallTimeout, and is evidence for no circuit.
	MustRun bool
}

type termsKey struct{}

var usualTerms = Terms{Priority: 1, Cost: 1}

// TermsOf returns a context's terms, which must not be changed.
func TermsOf(ctx context.Context) *Terms {
	if terms, ok := ctx.Value(termsKey{}).(*Terms); ok {
		return terms
	}
	return &usualTerms
}

// WithTerms returns a context with changed terms. It leaves a nil context for the call to complain of.
func WithTerms(ctx context.Context, change func(*Terms)) context.Context {
	if ctx == nil {
		return nil
	}
	terms := *TermsOf(ctx)
	change(&terms)
	return context.WithValue(ctx, termsKey{}, &terms)
}

// Paid sets [Terms.Paid].
func Paid(ctx context.Context) context.Context {
	return WithTerms(ctx, func(t *Terms) { t.Paid = true })
}

// MustRun sets [Terms.MustRun].
func MustRun(ctx context.Context) context.Context {
	return WithTerms(ctx, func(t *Terms) { t.MustRun = true })
}
