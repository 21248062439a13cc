package core

import "github.com/breakerd/breakerd/internal/state"

// Standing is a standing override that covers this breaker. It is in force from From until Until, or for ever if that is 0.
type Standing struct {
	State state.State `json:"state"`
	From  int64       `json:"from"`
	Until int64       `json:"until"`
}

// underStanding lays the first standing override that is in force over a view that has no override of its own.
// The service sends a view for that too, but not to a client that is cut off, nor before a new name's first call.
func (b *Breaker) underStanding(view state.View, now int64) state.View {
	if view.Forced && !view.Standing {
		return view
	}
	for _, o := range b.standing {
		if o.From <= now && (o.Until == 0 || now < o.Until) {
			return state.View{State: o.State, Forced: true, Left: max(0, o.Until-now)}
		}
	}
	return view
}

// NextStanding returns when a standing override next starts after the latest input, or 0. No decision's Until gives that.
func (b *Breaker) NextStanding() (next int64) {
	for _, o := range b.standing {
		if o.From > b.inputAt && (next == 0 || o.From < next) {
			next = o.From
		}
	}
	return next
}
