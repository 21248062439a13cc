package store

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// reportsPerScript keeps each script short, since Redis does nothing else meanwhile.
const reportsPerScript = 100

// Result is what came of one report. Its View has no policy yet; see [state.View.Resolved].
type Result struct {
	View *state.View
	// Grant is nil unless the breaker is limited.
	Grant *state.Grant
	// Pooled says that a member which asked to join a pool is no longer one of its own.
	Pooled bool
	Err    error
}

// Report counts the reports, in order for each breaker, and returns a result for each. pace is the time between a client's reports.
// It creates a breaker that is missing, unless all that is reported is that processes have left it.
func (s *Store) Report(ctx context.Context, reports []state.Report, pace time.Duration) []Result {
	var names []string
	places := map[string][]int{}
	for i := range reports {
		name := reports[i].Name
		if places[name] == nil {
			names = append(names, name)
		}
		places[name] = append(places[name], i)
	}
	var calls []*call
	var chunks [][]int
	for _, name := range names {
		for chunk := range slices.Chunk(places[name], reportsPerScript) {
			calls, chunks = append(calls, reportCall(viewOnly, reports, chunk, pace)), append(chunks, chunk)
		}
	}
	s.run(ctx, calls...)
	results := make([]Result, len(reports))
	for i, c := range calls {
		letters, grants := s.readReported(c, reports, chunks[i])
		for j, place := range chunks[i] {
			if results[place] = (Result{View: &c.view, Err: c.err, Pooled: j < len(letters) && letters[j] == 'p'}); j < len(grants) && grants[j] != "" {
				results[place].Grant = decodeGrant(&c.view, grants[j])
			}
		}
	}
	return results
}

// Outcome counts one report and returns the breaker.
func (s *Store) Outcome(ctx context.Context, report state.Report) (*Breaker, error) {
	reports, only := []state.Report{report}, []int{0}
	c := reportCall(coreFields, reports, only, 0)
	s.run(ctx, c)
	if s.readReported(c, reports, only); c.err != nil {
		return nil, c.err
	}
	return c.breaker(), nil
}

// scriptReport is a report as report.lua reads it: the entry, with its sender and some fields in the scripts' own forms.
type scriptReport struct {
	*state.Entry
	Name   struct{} `json:"name,omitzero"`
	Policy *string  `json:"policy,omitempty"`
	// Kinds labels the failures, and Labels what shadow mode let through.
	Kinds  string `json:"kinds,omitempty"`
	Labels string `json:"labels,omitempty"`
	// Throttled counts the failures that asked for fewer calls.
	Throttled int64 `json:"throttled,omitempty"`

	Instance string     `json:"instance"`
	Client   string     `json:"client,omitempty"`
	Stream   int64      `json:"stream,omitempty"`
	Left     bool       `json:"left,omitempty"`
	Exited   bool       `json:"exited,omitempty"`
	Sequence int64      `json:"sequence,omitempty"`
	Serial   int64      `json:"serial,omitempty"`
	Took     int64      `json:"took,omitempty"`
	Pool     state.Pool `json:"pool,omitzero"`
}

func reportCall(detail detail, reports []state.Report, places []int, pace time.Duration) *call {
	c := &call{script: reportScript, name: reports[places[0]].Name, detail: detail}
	list := make([]scriptReport, len(places))
	for i, place := range places {
		r := &reports[place]
		if !r.Left {
			c.creation = withinLimit
		}
		list[i] = scriptReport{
			Entry: &r.Entry, Kinds: encodeLabels(Labels{Kinds: r.Kinds}), Labels: encodeLabels(Labels{Shadowed: r.Shadowed}),
			Throttled: r.Kinds.Throttled(),
			Instance:  encodeInstance(r.Instance), Client: r.Client, Stream: r.Stream, Left: r.Left, Exited: r.Exited,
			Sequence: r.Sequence, Serial: r.Serial, Took: r.Took, Pool: r.Pool,
		}
		if r.Policy != nil {
			list[i].Policy = new(encodeLayer(*r.Policy))
		}
	}
	text, _ := json.Marshal(list) // the handler has checked every number
	c.args = []string{itoa(pace.Milliseconds()), string(text)}
	return c
}

// readReported passes on what a script did, and returns its letters and its grants.
func (s *Store) readReported(c *call, reports []state.Report, places []int) (letters string, grants []string) {
	if c.err != nil {
		return "", nil
	}
	effect, result := c.effect(), parts(c.result, "|", 3)
	effect.setCounted(result[0])
	effect.Latency = state.Latency{}
	for i, letter := range result[1] {
		switch letter {
		case 'r':
			continue
		case 's':
			effect.Probes.Successes++
		case 'f':
			effect.Probes.Failures++
		case 'i':
			effect.Probes.Ignored++
		}
		r := &reports[places[i]]
		effect.Stuck += r.Stuck
		for bucket, calls := range r.Latency {
			effect.Latency[bucket] += calls
		}
	}
	s.opts.Observe(effect)
	return result[1], strings.Split(result[2], ";")
}

func decodeGrant(view *state.View, text string) *state.Grant {
	items := strings.Split(text, " ")
	advice := parts(items[0], ",", 3)
	grant := &state.Grant{Name: view.Name, Generation: view.Generation, Prompt: advice[0] == "1"}
	grant.OwnRate.PerSecond, _ = strconv.ParseFloat(advice[1], 64)
	grant.OwnRate.MaxPerSecond, _ = strconv.ParseFloat(advice[2], 64)
	for _, item := range items[1:] {
		p := parts(item, ",", 5)
		grant.Permits = append(grant.Permits, state.Permits{
			Priority: state.Priority(p[0]), Count: atoi(p[1]), Valid: atoi(p[2]), AskAfter: atoi(p[3]), Reason: state.Reason(p[4]),
		})
	}
	return grant
}

// setCounted reads what tally.close returns in scripts/lua/lib/tally.lua.
func (e *Effect) setCounted(text string) {
	counts, labels, _ := strings.Cut(text, ";")
	e.Counted, e.Labels = decodeCounts(counts), decodeLabels(labels)
}
