// Package reference does in Go what the Lua scripts do to a fleet's breaker. Only tests use it:
// they compare the two on random histories, and run the controller on it without a Redis.
//
// It follows the scripts' rules and not their methods. It counts a quorum by reading
// every member, where they keep running totals, and it never drops a silent member by itself.
package reference

import (
	"github.com/breakerd/breakerd/internal/state"
)

const (
	second = 1000
	minute = 60 * second

	rejoinTime = 3 * second
	fileSpread = 3 * second
)

// Fleet is one breaker. Each operation is [Fleet.Begin], one of the others, and [Fleet.End].
type Fleet struct {
	state.Fleet
	// Standings are the standing overrides that cover the breaker's name.
	Standings  state.Standings
	maxMembers int
	// fresh is set until the breaker's first operation has ended.
	fresh bool
	// rejoinedAt is when the members of a breaker that was lost will have rejoined.
	rejoinedAt int64
	// cutOffAt is when an instance was first cut off, while any is.
	cutOffAt int64

	// declaration numbers the policies from code that have been in force.
	declaration      int64
	declaredByCaller bool
	enforcedAt       int64

	file, fileBefore state.Layer
	fileAt           int64

	health    health
	latencies latencies
}

// New returns a closed, empty breaker. lost says that it stands in for one that the store has lost.
func New(now int64, generation string, maxMembers int, lost bool) *Fleet {
	f := &Fleet{Fleet: state.Fleet{Circuit: state.NewCircuit(now, generation), Members: map[string]state.Member{}}, maxMembers: maxMembers, fresh: true}
	if lost {
		f.rejoinedAt = now + rejoinTime
	}
	return f
}

func adaptive(s *state.Step) bool { return s.Policy[state.Adaptive] != 0 }

// Begin resolves the policy into s, and makes the changes that are due.
func (f *Fleet) Begin(s *state.Step) {
	if f.File != f.file && (f.File != f.fileBefore || s.Now >= f.fileAt+fileSpread) {
		if !f.fresh {
			f.note(s, state.PolicyFileChanged, state.Note{Detail: f.File.String()})
			f.fileBefore, f.fileAt = f.file, s.Now
		}
		f.file = f.File
	}
	f.followMode(s)
	epoch := f.Epoch
	f.Advance(s)
	f.FollowStanding(s, s.Now, f.Standings)
	f.afterMove(epoch)
	f.followMode(s)
}

// End ends an operation.
func (f *Fleet) End(s *state.Step) {
	f.followMode(s)
	f.fresh = false
}

func (f *Fleet) resolve(s *state.Step) {
	s.Policy = f.Policy()
	s.Hang = s.Policy.HangAfter(f.Learned.Hang)
}

// followMode starts or stops the adaptive controller, to suit the policy and the state.
func (f *Fleet) followMode(s *state.Step) {
	if f.resolve(s); !adaptive(s) {
		f.Throttle, f.Learned, f.health = state.Throttle{}, state.Learned{}, health{}
	} else if !f.Forced && (!f.Admits() || f.State == state.Open && s.Now >= f.Throttle.SilentAt()) {
		f.Steer(s)
	}
}

// afterMove forgets who was cut off, if the circuit has closed since the given epoch.
func (f *Fleet) afterMove(epoch int64) {
	if f.Epoch != epoch {
		f.cutOffAt = 0
	}
}

func (f *Fleet) note(s *state.Step, cause state.Cause, note state.Note) {
	s.Events = append(s.Events, state.Event{At: s.Now, From: f.State, To: f.State, Cause: cause, Note: note})
}

// View returns what clients are told.
func (f *Fleet) View(now int64) state.View {
	p, t := f.Policy(), &f.Throttle
	view := state.View{
		Generation: f.Generation, State: f.State, Forced: f.Forced, Forever: f.Forced && f.EndsAt == 0, Left: max(0, f.EndsAt-now),
		Standing: f.Note.Standing != "",
		Ramp:     f.Ramp, RampLeft: max(0, f.Since+f.Ramp-now), Declared: f.Declared, Live: f.Live,
		Share: t.Share, Pause: max(0, t.PauseUntil-now), Prompt: t.Prompt(now), Hang: f.Learned.Hang, Usual: f.Learned.Usual,
	}
	if t.Share > 0 {
		view.Step = t.Step
	}
	if p[state.Adaptive] == 0 {
		view.ProbeIn = f.ProbeIn(now, p[state.Probes])
	}
	if f.DownSince > 0 {
		view.Down = now - f.DownSince
	}
	return view
}

// Force sets an override that lasts for length, or for ever if that is 0.
func (f *Fleet) Force(s *state.Step, to state.State, length int64, note state.Note) {
	defer f.afterMove(f.Epoch)
	f.Fleet.Force(s, to, length, note)
}

// Release ends the breaker's own override, if there is one.
func (f *Fleet) Release(s *state.Step, note state.Note) {
	defer f.afterMove(f.Epoch)
	if f.HasOwnOverride() {
		f.EndOverride(s, state.Released, note)
		f.FollowStanding(s, s.Now, f.Standings)
	}
}

// Reset closes and empties the breaker.
func (f *Fleet) Reset(s *state.Step, note state.Note) {
	defer f.afterMove(f.Epoch)
	f.Circuit.Reset(s, state.WasReset, note)
}

// Edit patches the live layer, or an empty one if replace is set.
func (f *Fleet) Edit(s *state.Step, patch state.Patch, replace bool, note state.Note) {
	live := f.Live
	if replace {
		live = state.Layer{}
	}
	if live = patch.Apply(live); live != f.Live {
		f.Live = live
		f.note(s, state.PolicyEdited, note)
	}
}
