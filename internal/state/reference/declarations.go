package reference

import "github.com/breakerd/breakerd/internal/state"

func splitShadow(layer state.Layer) (rest state.Layer, shadow bool) {
	return layer.Without(state.Shadow), state.Resolve(layer)[state.Shadow] != 0
}

// declare weighs what a caller says of its policy. A nil layer shows only that it is not in shadow mode.
func (f *Fleet) declare(s *state.Step, m *member, caller state.Caller, called, idle bool) {
	inForce, allShadow := splitShadow(f.Declared)
	wanted, shadow := inForce, false
	if caller.Declares != nil {
		wanted, shadow = splitShadow(*caller.Declares)
	}
	sum := f.Window.Sum(s.Now, s.Policy[state.WindowLength])
	hasASay := called || sum.Started+sum.Finished()+sum.Refused == 0

	base := inForce
	switch {
	case wanted == inForce:
	case hasASay && (inForce.IsZero() || s.Now-f.DeclaredAt >= state.DeclarationHold && f.count(s, state.MarkDeclarer) == 0):
		base, f.declaredByCaller, f.Conflict, f.ConflictAt = wanted, false, state.Layer{}, 0
		f.declaration++
	case !wanted.IsZero() && !inForce.IsZero():
		f.Conflict, f.ConflictAt = wanted, s.Now
	}
	var makes int64
	if caller.Declares != nil && wanted == base && !base.IsZero() {
		makes, f.DeclaredAt, f.declaredByCaller = f.declaration, s.Now, f.declaredByCaller || called
	}
	if caller.Stream > 0 && caller.Declares != nil {
		m.Clients[m.connection(caller.Client)].Declaration = makes
	}

	if !idle && !shadow {
		f.enforcedAt = s.Now
	}
	if !idle && hasASay && (!shadow || s.Now-f.enforcedAt >= state.DeclarationHold) {
		allShadow = shadow
	}
	if allShadow {
		_ = base.Set(state.Shadow, 1) // it is in range
	}
	if base == f.Declared {
		return
	}
	f.Declared = base
	if f.resolve(s); !f.fresh {
		f.note(s, state.PolicyDeclared, state.Note{Actor: caller.Instance, Detail: base.String()})
	}
}
