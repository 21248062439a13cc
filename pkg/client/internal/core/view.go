package core

import "github.com/breakerd/breakerd/internal/state"

// Snapshot is what the stream's snapshot says of one breaker.
type Snapshot struct {
	// View is nil if the snapshot does not name the breaker. It arrived at ViewAt.
	View   *state.View
	ViewAt int64
	// Standing holds the standing overrides that cover this name.
	Standing []Standing
	// Configured says that the service's file has a policy for this name.
	Configured bool
}

// Standing is a standing override. It is in force from From until Until, or for ever if that is 0.
type Standing struct {
	State       state.State
	From, Until int64
}

// ApplySnapshot replaces all that the stream has said.
func (b *Breaker) ApplySnapshot(now int64, s Snapshot) {
	b.standing, b.configured = s.Standing, s.Configured
	if s.View == nil {
		b.setView(state.View{State: state.Closed}, now)
		return
	}
	b.viewed = true
	b.setView(*s.View, s.ViewAt)
}

// ApplyView takes a view that is newer, or that answers a report sent after the held view
// arrived, because the store's versions can go backwards. sent is 0 for a view from the stream.
func (b *Breaker) ApplyView(now int64, view state.View, sent int64) {
	if view.Version > b.view.Version || sent > b.viewAt || view.Unreadable && view.Version == 0 {
		b.viewed = true
		b.setView(view, now)
	}
}

func (b *Breaker) setView(next state.View, arrived int64) {
	held := b.view
	same := next.State == held.State && next.Forced == held.Forced
	if same && next.Generation == "" {
		next.Generation = held.Generation
	}
	b.view, b.viewAt = next, arrived
	if next.Policy != (state.ClientPolicy{}) {
		b.policy = next.Policy
	}
	same = same && (held.Generation == "" || next.Generation == held.Generation)
	if !same || next.Version != held.Version {
		// The whole fleet hears of a view at once. If it all asked at once, a large one would swamp the service.
		askAt := b.outbox.pacedAt
		if next.State == state.Closed {
			askAt = 0
		}
		b.permits.allowAsking(askAt, same)
	}
	if !same {
		b.epoch++
		b.outbox.makeLate()
		b.permits.drop()
		b.resetLocal()
	}
}

// fleet is the fleet's circuit as it stands at one moment.
type fleet struct {
	state  state.State
	forced bool
	// blocked is set while no call may be made. That lasts until blockedUntil, or for ever if it is 0.
	blocked      bool
	blockedUntil int64
	// rampEnds is 0 unless a ramp is running.
	rampEnds int64
}

// fleet lets waits and overrides end on this process's clock, so that they end even when it is disconnected.
func (b *Breaker) fleet(now int64) fleet {
	v := &b.view
	var ends int64
	if v.Left > 0 {
		ends = b.viewAt + v.Left
	}
	f := fleet{state: v.State, forced: v.Forced && (v.Forever || now < ends)}
	if !f.forced || v.Standing {
		for _, o := range b.standing {
			if o.From <= now && (o.Until == 0 || now < o.Until) {
				f, ends = fleet{state: o.State, forced: true}, o.Until
				break
			}
		}
	}
	if f.blocked = f.forced && f.state == state.Open || !f.forced && now < ends; f.blocked {
		f.blockedUntil = ends
	}
	if rampEnds := b.viewAt + v.RampLeft; !f.forced && v.Ramp > 0 && now < rampEnds {
		f.rampEnds = rampEnds
	}
	return f
}
