package incident

import (
	"slices"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/health"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	maxInstances = 20
	maxActions   = 20
	// longestPause is the longest time without counts, in milliseconds, that clients make up for afterwards.
	longestPause = 3000
	// readEvery is how often an incident's members are read, if its breaker has not changed.
	readEvery = 10_000
)

// Record is an incident, with what it takes to go on following it. Times are the store's.
type Record struct {
	protocol.Incident
	LastLost int64 `json:"last_lost"`
	// Losing says that its breaker is still degraded or down.
	Losing bool `json:"losing,omitempty"`
	// Quiet is how long no call must be lost for it to end.
	Quiet int64 `json:"quiet"`
	// UnplannedFrom is its start, or else just after its breaker was last seen forced open.
	UnplannedFrom int64 `json:"unplanned_from"`
	// Counted is the newest period whose calls have been added, as it was then.
	Counted counted `json:"counted"`
	// ResumedAt is when it was taken up after a break, until counts come again. No call is known to be lost in a break, or not to be.
	ResumedAt int64 `json:"resumed_at,omitempty"`
	// The members and the history were last read at ReadAt, in Version. Events count from EventsFrom.
	ReadAt     int64 `json:"read_at"`
	Version    int64 `json:"version"`
	EventsFrom int64 `json:"events_from"`
	LastTrip   int64 `json:"last_trip"`
	// Archived is when it was put among the incidents that have ended.
	Archived int64 `json:"archived,omitempty"`
}

type counted struct {
	store.Period
	Kinds state.Kinds `json:",omitempty"`
}

// Unplanned is how long calls have been lost that no operator chose to refuse, in milliseconds. It is negative if none has been.
func (r *Record) Unplanned() int64 { return r.LastLost - r.UnplannedFrom }

// newID starts with the time, by which the incident is filed.
func newID(started int64) string {
	return strconv.FormatInt(started, 36) + "-" + strings.ToLower(store.NewID()[:6])
}

// startOf undoes that.
func startOf(id string) (started int64, ok bool) {
	digits, _, cut := strings.Cut(id, "-")
	started, err := strconv.ParseInt(digits, 36, 53)
	return started, cut && err == nil
}

// begin returns the incident of a breaker that is losing calls, or nil if they all belong to the one before, which may be nil.
func begin(b *store.Breaker, namespace string, before *Record) *Record {
	series := health.Series(b.Series())
	if before != nil {
		series = slices.DeleteFunc(series, func(p store.Period) bool { return p.Start <= before.Counted.Start })
	}
	stretch := series.Stretch(health.Window(b))
	if len(stretch) == 0 {
		return nil
	}
	start := stretch[len(stretch)-1].Start
	r := &Record{EventsFrom: start, Counted: counted{Period: store.Period{Start: start, End: start}}}
	if b.State != state.Closed {
		r.EventsFrom = min(start, b.DownSince)
	}
	started := b.Time(start)
	r.UnplannedFrom, r.LastLost = started.UnixMilli(), started.UnixMilli()
	r.Incident = protocol.Incident{
		ID: newID(started.UnixMilli()), Breaker: b.Name, Namespace: namespace, StartedAt: started,
		Shadow: true, Instances: []string{}, Actions: []protocol.Event{},
	}
	return r
}

// wantsWhole reports whether the breaker's members and history should be read.
func (r *Record) wantsWhole(b *store.Breaker, c protocol.Condition) bool {
	return b.Version != r.Version || b.Now >= r.ReadAt+readEvery || r.isWorse(c) || int(c.CutOff) > len(r.Instances) && len(r.Instances) < maxInstances
}

// isWorse reports whether a condition should replace the incident's cause.
func (r *Record) isWorse(c protocol.Condition) bool {
	// A circuit that has yet to act says less than what it goes on to do.
	waiting := []protocol.Trouble{protocol.AwaitsMinCalls, protocol.AwaitsQuorum, protocol.Failing, protocol.Refusing}
	acting := []protocol.Trouble{protocol.Tripped, protocol.Throttled, protocol.CutOff, protocol.Hanging}
	return c.Health.Severity() > r.Health.Severity() || slices.Contains(waiting, r.Cause) && slices.Contains(acting, c.Trouble)
}

// follow brings the record up to date with its breaker.
func (r *Record) follow(b *store.Breaker) {
	c, series := health.Assess(b), health.Series(b.Series())
	series = slices.DeleteFunc(series, func(p store.Period) bool { return p.Start < r.Counted.Start })
	r.noteBreak(b, series)
	if r.Losing = c.Health.Losing(); r.Losing {
		before := r.Incident
		r.count(b, series.UntilLastLoss())
		r.noteCause(b, c, &before)
		r.Shadow = r.Shadow && c.Shadow
	}
	if c.Trouble == protocol.ForcedOpen {
		r.UnplannedFrom = b.Time(b.Now).UnixMilli() + 1
	}
	r.Quiet, r.Duration = health.Window(b), r.LastLost-r.StartedAt.UnixMilli()
	if b.Complete {
		r.ReadAt, r.Version = b.Now, b.Version
		r.noteInstances(b.MemberList())
		r.noteEvents(b)
	}
}

// noteBreak finds how long the series has no counts around the time that recording resumed.
// If another replica took the reports meanwhile, that is no time at all.
func (r *Record) noteBreak(b *store.Breaker, series health.Series) {
	if r.ResumedAt == 0 || len(series) == 0 {
		return
	}
	var longest int64
	heard := r.Counted.End
	for _, p := range slices.Backward(series) {
		longest, heard = max(longest, p.Start-heard), p.End
	}
	if longest > longestPause {
		r.Uncounted, r.ResumedAt = r.Uncounted+longest, 0
	} else if b.Time(heard).UnixMilli() > r.ResumedAt {
		r.ResumedAt = 0
	}
}

// count adds the calls of the periods, less those that it has added before.
func (r *Record) count(b *store.Breaker, periods health.Series) {
	for _, p := range slices.Backward(periods) {
		var before counted
		if p.Start == r.Counted.Start {
			before = r.Counted
		}
		r.Counted = counted{p, p.Labels().Kinds}
		r.Failed += max(0, p.Failed()-before.Failed())
		r.Refused += max(0, p.TurnedAway()-before.TurnedAway())
		r.WouldRefuse += max(0, p.Shadowed.Refused-before.Shadowed.Refused)
		r.Hanging = max(r.Hanging, p.Stuck)
		for _, kind := range r.Counted.Kinds.Commonest() {
			r.Kinds.Add(kind, r.Counted.Kinds[kind]-before.Kinds[kind])
		}
		r.LastLost = max(r.LastLost, b.Time(p.Start).UnixMilli())
	}
}

// noteCause keeps the trouble that lost the calls which were added since before.
func (r *Record) noteCause(b *store.Breaker, c protocol.Condition, before *protocol.Incident) {
	// Refusals just after an override are its doing. Failures are a trouble of their own, and the one to tell on-call of.
	failing := r.Failed > before.Failed || c.Hanging > 0
	if r.Cause == "" && !failing && b.Trip != nil && b.Trip.Cause == state.Forced {
		c.Trouble = protocol.ForcedOpen // it ended before enough calls were refused to begin an incident
	}
	afterOverride := r.Cause == protocol.ForcedOpen && c.Trouble != protocol.ForcedOpen
	if afterOverride && !failing {
		return
	}
	if r.isWorse(c) || afterOverride {
		if r.Cause, r.Explanation = c.Trouble, c.Answers.Why; c.Health.Severity() > r.Health.Severity() {
			r.Health = c.Health
		}
	}
	isNew := !slices.ContainsFunc(r.Phases, func(p protocol.Phase) bool { return p.Cause == c.Trouble })
	if isNew && (failing || r.Refused > before.Refused) {
		phase := protocol.Phase{At: b.Time(b.Now), Cause: c.Trouble, Explanation: c.Answers.Why}
		if len(r.Phases) == 0 {
			phase.At = r.StartedAt
		}
		r.Phases = append(r.Phases, phase)
	}
}

func (r *Record) noteInstances(members state.MemberList) {
	for _, instance := range slices.Concat(members.LocallyOpen, members.Failing) {
		if name := health.InstanceName(instance); len(r.Instances) < maxInstances && !slices.Contains(r.Instances, name) {
			r.Instances = append(r.Instances, name)
		}
	}
	slices.Sort(r.Instances)
}

func (r *Record) noteEvents(b *store.Breaker) {
	for _, e := range slices.Backward(b.History) {
		if e.At < r.EventsFrom {
			continue
		}
		if e.IsTrip() && e.At > r.LastTrip {
			r.Trips, r.LastTrip = r.Trips+1, e.At
		}
		if !e.Cause.ByOperator() || len(r.Actions) == maxActions {
			continue
		}
		action := protocol.DescribeEvent(e, b.Time)
		if !slices.ContainsFunc(r.Actions, func(a protocol.Event) bool { return a.At.Equal(action.At) && a.Summary == action.Summary }) {
			r.Actions = append(r.Actions, action)
		}
	}
}

// at returns the incident as it stands at a time.
func (r *Record) at(now int64) protocol.Incident {
	i := r.Incident
	if i.EndedAt == nil {
		i.LastLostAt = state.Time(r.LastLost)
	}
	if r.Losing {
		i.Duration = max(i.Duration, now-i.StartedAt.UnixMilli())
	}
	return i
}

// endIfQuiet ends the incident once no call has been lost for long enough.
func (r *Record) endIfQuiet(now int64) {
	if !r.Losing && now-max(r.LastLost, r.ResumedAt) >= r.Quiet {
		r.EndedAt = new(state.Time(r.LastLost))
	}
}
