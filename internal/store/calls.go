package store

import (
	"context"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// reportsPerScript keeps each script short, since Redis does nothing else meanwhile.
const reportsPerScript = 100

// Result is what came of the reports on one breaker.
type Result struct {
	View state.View
	Err  error
}

// Report counts the reports, in order for each breaker, and returns the result by breaker.
// It creates a breaker that is missing, unless all that is reported is that instances have left it.
func (s *Store) Report(ctx context.Context, reports []state.Report) map[string]Result {
	var names []string
	byName := map[string][]state.Report{}
	for _, r := range reports {
		if byName[r.Breaker] == nil {
			names = append(names, r.Breaker)
		}
		byName[r.Breaker] = append(byName[r.Breaker], r)
	}
	var calls []*call
	var chunks [][]state.Report
	for _, name := range names {
		for chunk := range slices.Chunk(byName[name], reportsPerScript) {
			calls, chunks = append(calls, reportCall(viewOnly, chunk)), append(chunks, chunk)
		}
	}
	s.run(ctx, calls...)
	results := make(map[string]Result, len(names))
	for i, c := range calls {
		s.observeReports(c, chunks[i])
		result := results[c.name]
		if c.err != nil {
			result.Err = c.err
		} else if c.view.Version >= result.View.Version {
			result.View = c.view
		}
		results[c.name] = result
	}
	return results
}

// Outcome counts one report and returns the breaker.
func (s *Store) Outcome(ctx context.Context, report state.Report) (*Breaker, error) {
	reports := []state.Report{report}
	c := reportCall(coreFields, reports)
	s.run(ctx, c)
	if s.observeReports(c, reports); c.err != nil {
		return nil, c.err
	}
	return c.breaker(), nil
}

func reportCall(detail detail, reports []state.Report) *call {
	c := &call{script: reportScript, name: reports[0].Breaker, detail: detail, args: make([]string, 0, 9*len(reports))}
	for i := range reports {
		r := &reports[i]
		if r.Presence == state.Active || r.Presence == state.Idle {
			c.creation = withinLimit
		}
		c.args = append(c.args, encodeInstance(r.Instance), encodeDeclaration(r.Declares),
			r.Generation, r.Permit, r.Client, string(r.Presence), encodeNumbers(r), encodeLatency(r.Latency), encodeLabels(Labels{r.Kinds, r.Shadowed}))
	}
	return c
}

func (s *Store) observeReports(c *call, reports []state.Report) {
	if c.err != nil {
		return
	}
	effect := c.effect()
	counts, verdicts, _ := strings.Cut(c.result, "|")
	effect.setCounted(counts)
	effect.Latency = state.Latency{}
	for i, verdict := range verdicts {
		switch verdict {
		case 'r':
			continue
		case 's':
			effect.Probes.Successes++
		case 'f':
			effect.Probes.Failures++
		case 'i':
			effect.Probes.Ignored++
		}
		effect.Young += reports[i].Young
		for bucket, calls := range reports[i].Latency {
			effect.Latency[bucket] += calls
		}
	}
	s.opts.Observe(effect)
}

// setCounted reads what tally.close returns in scripts/lua/lib/tally.lua.
func (e *Effect) setCounted(text string) {
	counts, labels, _ := strings.Cut(text, ";")
	e.Counted, e.Labels = decodeCounts(counts), decodeLabels(labels)
}

// Permit decides one call, creating the breaker if needed.
func (s *Store) Permit(ctx context.Context, request state.PermitRequest) (state.Decision, state.View, error) {
	c := &call{
		script: permitScript, name: request.Breaker, creation: withinLimit, detail: viewOnly,
		args: []string{encodeInstance(request.Instance), encodeDeclaration(request.Declares), request.ID, bit(request.SelfCounting)},
	}
	if s.run(ctx, c); c.err != nil {
		return state.Decision{}, state.View{}, c.err
	}
	counts, decision, _ := strings.Cut(c.result, "|")
	effect := c.effect()
	effect.setCounted(counts)
	s.opts.Observe(effect)
	p := parts(decision, ",", 5)
	return state.Decision{Allowed: p[0] == "1", Probe: p[1] == "1", RetryAfter: atoi(p[2]), Serial: atoi(p[3]), Reason: state.Reason(p[4])}, c.view, nil
}
