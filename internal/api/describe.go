package api

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	maxListedMembers = 200
	maxUpcoming      = 5
	// shortestPoint is in milliseconds.
	shortestPoint = 5000
)

func (a *API) describe(b *store.Breaker) protocol.Breaker {
	policy, sum := b.Policy(), b.Sum()
	out := protocol.Breaker{
		Name: b.Name, Namespace: a.Store.Namespace(), State: b.State, Now: b.Time(b.Now), Since: b.Time(b.Since),
		Window:    protocol.Window{Counts: sum, FailurePercent: tenths(sum.Percent(sum.Failures)), SlowPercent: tenths(sum.Percent(sum.Slow)), Run: b.Run},
		Probes:    protocol.Probes{InFlight: []string{}, Successes: b.ProbeSuccesses},
		Condition: health.Assess(b), Summary: health.Summarize(b),
		Policy: policy.Layer(), Sources: sources(b), Latency: describeLatency(b.Latency),
		Upcoming: a.upcoming(b), LiveEdit: describeLiveEdit(b), ETag: `"` + b.Tag + `"`, Unchanged: b.Unchanged,
	}
	if start, ongoing := a.Incidents.StartOf(b.Name); ongoing && out.Health.Losing() {
		out.LosingSince = start
	}
	labels, percent := b.WindowLabels(), health.AdmittedPercent(b)
	out.Window.Kinds, out.Window.Refusals, out.Window.Shadowed = labels.Kinds, labels.Refusals, labels.Shadowed
	out.Mode, out.ModeReason = mode(b)
	if left := b.Since + b.Ramp - b.Now; left > 0 {
		out.Ramp = &protocol.Ramp{Length: b.Ramp, Left: left, Shortened: b.Ramp < policy[state.Ramp]}
	}
	if out.AdmitPercent = int64(percent); policy[state.Adaptive] != 0 {
		out.Adaptive = describeAdaptive(b, &policy, percent, out.StuckAfter)
	}
	if b.State != state.Closed {
		out.DownSince = new(b.Time(b.DownSince))
	}
	switch {
	case b.Forced:
		out.Override = &protocol.Override{State: b.State, Reason: b.Note.Reason, Actor: b.Note.Actor, Token: b.Note.Token, Standing: b.Note.Standing, Match: b.Note.Match}
		if b.EndsAt > 0 {
			out.Override.ExpiresAt = new(b.Time(b.EndsAt))
		}
	case b.EndsAt > 0:
		out.NextProbe = max(0, b.EndsAt-b.Now)
	}
	if b.Trip != nil {
		out.Trip = new(protocol.DescribeEvent(*b.Trip, b.Time))
	}
	if deletion := b.Deletion(); deletion != nil {
		out.Deleted = new(protocol.DescribeEvent(*deletion, b.Time))
	}
	for _, lease := range b.Leases {
		if lease.Expires > b.Now {
			out.Probes.InFlight = append(out.Probes.InFlight, lease.Instance)
		}
	}
	if b.ConflictAt > 0 && b.Now-b.ConflictAt < state.DeclarationHold {
		out.Conflict = &protocol.Conflict{InForce: b.Declared, Other: b.Conflict}
	}
	if b.Complete {
		members := b.MemberList()
		out.Members = &protocol.Members{Count: members.Count, FailingCount: int64(len(members.Failing)), Failing: listMembers(members.Failing), CutOff: listMembers(members.LocallyOpen)}
		out.Timeline = describeTimeline(b)
	}
	return out
}

func (a *API) upcoming(b *store.Breaker) (upcoming []protocol.Standing) {
	now := a.Store.Now()
	for _, o := range a.Store.Standings().For(b.Name) {
		if !o.Over(now) && o.ID != b.Note.Standing {
			upcoming = append(upcoming, protocol.DescribeStanding(&o, now))
		}
	}
	// Among those that have started, the one that would take over stays first.
	slices.SortStableFunc(upcoming, func(x, y protocol.Standing) int {
		return cmp.Compare(max(now, x.StartsAt.UnixMilli()), max(now, y.StartsAt.UnixMilli()))
	})
	return upcoming[:min(len(upcoming), maxUpcoming)]
}

func describeLiveEdit(b *store.Breaker) *protocol.LiveEdit {
	if b.Live.IsZero() {
		return nil
	}
	edit := &protocol.LiveEdit{Policy: b.Live}
	if e := b.LastEdit; e != nil {
		edit.Signature = protocol.Sign(b.Time(e.At), e.Note)
	}
	live := state.Resolve(b.Live)
	for field, value := range b.File.All() {
		if b.Live.Has(field) && live[field] != value {
			edit.Beats = edit.Beats.Under(b.File.Only(field))
		}
	}
	return edit
}

func describeAdaptive(b *store.Breaker, policy *state.Policy, percent float64, stuckAfter int64) *protocol.Adaptive {
	out := &protocol.Adaptive{
		SharePercent: percent, Limit: hundredths(b.Controller.Rate), HangAfter: stuckAfter,
	}
	if out.Demand, out.Served = health.Traffic(b); out.Limit > 0 {
		out.LimitedBy = b.Controller.Why
	}
	out.Demand, out.Served = tenths(out.Demand), tenths(out.Served)
	for field := range state.NumFields {
		if policy.Ignores(field) {
			out.Ignored = append(out.Ignored, field.String())
		}
	}
	return out
}

func listMembers(instances []string) []string {
	listed := append([]string{}, instances[:min(len(instances), maxListedMembers)]...)
	if i := slices.Index(listed, state.Departed); i >= 0 {
		listed[i] = health.InstanceName(state.Departed)
	}
	return listed
}

func hundredths(x float64) float64 { return math.Round(x*100) / 100 }

func tenths(x float64) float64 { return math.Round(x*10) / 10 }

// mode says which mode is in force, and why.
func mode(b *store.Breaker) (mode, reason string) {
	source, policy := sources(b), b.Policy()
	mode = policy.Mode()
	where := map[string]string{"live": "a live edit", "file": "the config file", "code": "the policy in code"}
	for _, field := range append([]state.Field{state.Adaptive}, state.WindowFields...) {
		if layer, set := where[source[field.String()]]; set && field == state.Adaptive {
			return mode, layer + " sets adaptive"
		} else if set {
			return mode, layer + " sets " + field.String() + ", which only window mode reads"
		}
	}
	return mode, "it is the default, and no field of window mode is set"
}

func sources(b *store.Breaker) map[string]string {
	by := make(map[string]string, state.NumFields)
	for field := range state.NumFields {
		switch {
		case b.Live.Has(field):
			by[field.String()] = "live"
		case b.File.Has(field):
			by[field.String()] = "file"
		case b.Declared.Has(field):
			by[field.String()] = "code"
		default:
			by[field.String()] = "default"
		}
	}
	return by
}

func describeLatency(latency state.Latency) *protocol.Latency {
	if latency.Calls() == 0 {
		return nil
	}
	millis := func(q float64) float64 { return tenths(float64(latency.Quantile(q)) / float64(time.Millisecond)) }
	return &protocol.Latency{
		Calls: latency.Calls(), P50: millis(0.5), P99: millis(0.99),
		SuggestedTimeout: state.FormatDuration(int64(math.Ceil(2 * millis(0.99)))),
	}
}

// describeTimeline joins the newest periods, whose single seconds would draw as spikes.
func describeTimeline(b *store.Breaker) (points []protocol.Point) {
	var start int64
	for _, period := range slices.Backward(health.Series(b.Series()).Since(b.Now - max(store.SeriesMemory, health.Window(b)))) {
		if len(points) == 0 || period.Start >= start+shortestPoint {
			start, points = period.Start, append(points, protocol.Point{At: b.Time(period.Start)})
		}
		p := &points[len(points)-1]
		p.Length, p.Successes, p.Failures, p.Refused = period.End-start, p.Successes+period.Successes, p.Failures+period.Failures, p.Refused+period.Refused
		p.Shadowed.Add(period.Shadowed)
	}
	return points
}
