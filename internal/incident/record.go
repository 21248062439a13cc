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
	// shortestQuiet stands in for a window so short that it could pass between two looks.
	shortestQuiet = 3000
	// readEvery is how often an incident's members are read, if its breaker has not changed.
	readEvery = 10_000
)

// Record is an incident, with what it takes to go on following it. Times are the store's.
type Record struct {
	protocol.Incident
	LastLost int64 `json:"last_lost"`
	// Quiet is how long no call must be lost for it to end.
	Quiet int64 `json:"quiet"`
	// UnplannedFrom is its start, or else the last time that its breaker was forced open.
	UnplannedFrom int64 `json:"unplanned_from"`
	// Counted is the timeline's newest bucket, as it was when its calls were last added.
	Counted store.Period `json:"counted"`
	// The members and the history were last read at ReadAt, in Version. Events count from EventsFrom.
	ReadAt     int64 `json:"read_at"`
	Version    int64 `json:"version"`
	EventsFrom int64 `json:"events_from"`
	LastTrip   int64 `json:"last_trip"`
	// Archived is when it was put among the incidents that have ended.
	Archived int64 `json:"archived,omitempty"`
}

// Unplanned is how long calls have been lost that no operator chose to refuse, in milliseconds.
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

func lost(p *store.Period) int64 { return p.Failed() + p.TurnedAway() }

func quietOf(b *store.Breaker) int64 { return max(shortestQuiet, b.Policy()[state.WindowLength]) }

// firstLoss finds the start of the latest stretch in which calls were lost, or 0.
// It stops short of the odd failure that a healthy dependency has.
func firstLoss(periods []store.Period, oldest int64) (start int64) {
	for _, period := range periods {
		if period.Start <= oldest || start > 0 && 10*lost(&period) < period.Finished()+period.Refused {
			break
		}
		if lost(&period) > 0 {
			start = period.Start
		}
	}
	return start
}

// begin returns the incident of a breaker that is in trouble, or nil if it has lost no call.
func begin(b *store.Breaker, c protocol.Condition, namespace string) *Record {
	quiet, timeline := quietOf(b), b.TimelinePeriods()
	// The window is the finer, but it lacks the probes, and is emptied when the circuit closes.
	start := firstLoss(b.WindowPeriods(), b.Now-quiet)
	if start == 0 || c.Trouble == protocol.Ramping {
		start = firstLoss(timeline, b.Now-quiet)
	}
	if start == 0 && c.Hanging == 0 {
		return nil
	} else if start == 0 {
		start = b.Now
	}
	r := &Record{Quiet: quiet, EventsFrom: start, Counted: store.Period{Start: b.Now + 1}}
	for i, period := range timeline {
		// The newest ends now, which may be the very time of the start.
		if period.End > start || i == 0 {
			r.Counted.Start = period.Start
		}
	}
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
	c, now := health.Assess(b), b.Time(b.Now).UnixMilli()
	if r.isWorse(c) {
		r.Health, r.Cause, r.Explanation = c.Health, c.Trouble, c.Explanation
	}
	before := r.Failed + r.Refused
	r.count(b.TimelinePeriods())
	if c.Health != protocol.OK && (r.Failed+r.Refused > before || c.Hanging > 0) {
		r.LastLost = now
	}
	if c.Trouble == protocol.ForcedOpen {
		r.UnplannedFrom = now
	}
	r.Quiet, r.Hanging, r.Duration = quietOf(b), max(r.Hanging, c.Hanging), r.LastLost-r.StartedAt.UnixMilli()
	r.Shadow = r.Shadow && c.Shadow
	if b.State != state.Closed && !b.Forced {
		// On a quiet breaker the next call lost may be a window away, and is the same outage.
		r.Quiet *= store.TimelineWindows
	}
	if b.Complete {
		r.ReadAt, r.Version = b.Now, b.Version
		r.noteInstances(b.MemberList())
		r.noteEvents(b)
	}
}

// count adds the calls that have reached the timeline since the last time.
func (r *Record) count(timeline []store.Period) {
	for _, period := range timeline {
		var before store.Period
		if period.Start < r.Counted.Start {
			break
		} else if period.Start == r.Counted.Start {
			before = r.Counted
		}
		r.Failed += max(0, period.Failed()-before.Failed())
		r.Refused += max(0, period.TurnedAway()-before.TurnedAway())
		r.WouldRefuse += max(0, period.Shadowed.Refused-before.Shadowed.Refused)
		for _, kind := range period.Kinds.Commonest() {
			r.Kinds.Add(kind, period.Kinds[kind]-before.Kinds[kind])
		}
	}
	if len(timeline) > 0 {
		r.Counted = timeline[0]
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

// endIfQuiet ends the incident once no call has been lost for long enough.
func (r *Record) endIfQuiet(now int64) {
	if now-r.LastLost >= r.Quiet {
		r.EndedAt = new(state.Time(r.LastLost))
	}
}
