package store

import (
	"context"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// reportsPerScript keeps each script short, since Redis does nothing else meanwhile.
const reportsPerScript = 100

// Report is a state.Report with what makes a resend count once: its Permit if
// it has one, or else its Client and Sequence. With neither it always counts.
type Report struct {
	state.Report
	Client   string
	Sequence int64
	Latency  state.Latency
}

// Batch is the reports for one breaker, and afterwards what came of them.
type Batch struct {
	Name    string
	Reports []Report

	View state.View
	Err  error
}

// Report counts the batches, creating breakers as needed, and fills in each one's View or Err.
func (s *Store) Report(ctx context.Context, batches ...*Batch) {
	var calls []*call
	var chunks [][]Report
	var owners []*Batch
	for _, batch := range batches {
		for chunk := range slices.Chunk(batch.Reports, reportsPerScript) {
			calls, chunks, owners = append(calls, reportCall(batch.Name, viewOnly, chunk)), append(chunks, chunk), append(owners, batch)
		}
	}
	s.run(ctx, calls...)
	for i, c := range calls {
		s.observeReports(c, chunks[i])
		if c.err != nil {
			owners[i].Err = c.err
		} else if c.view.Version >= owners[i].View.Version {
			owners[i].View = c.view
		}
	}
}

// Outcome counts one report and returns the breaker.
func (s *Store) Outcome(ctx context.Context, name string, report Report) (*Breaker, error) {
	c := reportCall(name, coreFields, []Report{report})
	s.run(ctx, c)
	if s.observeReports(c, []Report{report}); c.err != nil {
		return nil, c.err
	}
	return c.breaker(), nil
}

func reportCall(name string, detail detail, reports []Report) *call {
	c := &call{script: reportScript, name: name, creation: withinLimit, detail: detail, args: make([]string, 0, 7*len(reports))}
	for _, r := range reports {
		id := r.Permit
		if id == "" && r.Client != "" {
			id = r.Client + " " + itoa(r.Sequence)
		} else if id == "" {
			id = NewID()
		}
		c.args = append(c.args, encodeCaller(r.Caller)...)
		c.args = append(c.args, r.Generation, r.Permit, id, encodeOutcomes(r.Report), encodeLatency(r.Latency))
	}
	return c
}

func (s *Store) observeReports(c *call, reports []Report) {
	if c.err != nil {
		return
	}
	effect := c.effect()
	counts, verdicts, _ := strings.Cut(c.result, "|")
	effect.Counted, effect.Latency = decodeCounts(counts), state.Latency{}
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
		for bucket, calls := range reports[i].Latency {
			effect.Latency[bucket] += calls
		}
	}
	s.opts.Observe(effect)
}

// Permit decides one call, creating the breaker if needed. A probe is leased
// under id. A selfCounting caller reports its own starts and refusals.
func (s *Store) Permit(ctx context.Context, name string, caller state.Caller, id string, selfCounting bool) (state.Decision, state.View, error) {
	c := &call{
		script: permitScript, name: name, creation: withinLimit, detail: viewOnly,
		args: append(encodeCaller(caller), id, bit(selfCounting)),
	}
	if s.run(ctx, c); c.err != nil {
		return state.Decision{}, state.View{}, c.err
	}
	counts, decision, _ := strings.Cut(c.result, "|")
	effect := c.effect()
	effect.Counted = decodeCounts(counts)
	s.opts.Observe(effect)
	p := parts(decision, ",", 4)
	return state.Decision{Allowed: p[0] == "1", Probe: p[1] == "1", RetryAfter: atoi(p[2]), Reason: state.Reason(p[3])}, c.view, nil
}
