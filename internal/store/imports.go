package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// Import is what a backup puts back on one breaker.
type Import struct {
	Name string
	// Tag is the breaker's when the import was checked. One that has changed since is left alone.
	Tag string
	// Edit, if set, replaces the live edits.
	Edit     *state.Layer
	EditNote state.Note
	// State, if set, is that of an override that ends at Until, or never if that is 0.
	State state.State
	Until int64
	Note  state.Note
}

// Import puts back live edits and overrides, creating breakers as needed. It goes on past a breaker that fails.
func (s *Store) Import(ctx context.Context, imports []Import) error {
	return s.durably(ctx, func(ctx context.Context) (changed []*Breaker, err error) {
		target := func(i *Import, note state.Note) Target {
			return Target{Name: i.Name, Create: true, Note: note, Tags: []string{i.Tag}}
		}
		imports = slices.Clone(imports)
		edited, editErr := s.runImports(ctx, imports, func(i *Import) *call {
			if i.Edit == nil {
				return nil
			}
			return editCall(target(i, i.EditNote), state.Patch{Set: *i.Edit}, true)
		})
		forced, forceErr := s.runImports(ctx, imports, func(i *Import) *call {
			if i.State == "" {
				return nil
			}
			c := forceCall(target(i, i.Note), i.State, 0)
			if i.Until > 0 {
				c.args[1] = "@" + itoa(i.Until)
			}
			return c
		})
		return append(edited, forced...), cmp.Or(editErr, forceErr)
	})
}

// runImports runs the call that each import has, if any, and gives the import its breaker's new tag. It returns the first error.
func (s *Store) runImports(ctx context.Context, imports []Import, callOf func(*Import) *call) (changed []*Breaker, err error) {
	var calls []*call
	byCall := map[*call]*Import{}
	for i := range imports {
		if c := callOf(&imports[i]); c != nil {
			c.detail = coreFields
			calls, byCall[c] = append(calls, c), &imports[i]
		}
	}
	s.run(ctx, calls...)
	for _, c := range calls {
		// An expiry, a deletion and a standing override also change the tag, and leave nothing for the import to undo.
		if refusal, ok := errors.AsType[*Refusal](c.err); ok && !refusal.Breaker.hasFreshWork() {
			s.opts.Observe(c.effect())
			c.events, c.precondition = nil, ","+refusal.Breaker.Tag+","
			s.run(ctx, c)
		}
		if len(c.events) > 0 {
			s.opts.Observe(c.effect())
		}
		if c.err != nil {
			err = cmp.Or(err, fmt.Errorf("%s: %w", c.name, asReadOnly(c.err)))
			continue
		}
		b := c.breaker()
		changed, byCall[c].Tag = append(changed, b), b.Tag
	}
	return changed, err
}

func (b *Breaker) hasFreshWork() bool {
	e := b.LastAction
	return e != nil && e.Standing == "" && e.Cause != state.OverrideExpired && e.Cause != state.Deleted
}

// ImportStandings adds standing overrides, in place of any with the same ids.
func (s *Store) ImportStandings(ctx context.Context, added state.Standings) error {
	return s.changeStandings(ctx, func(list state.Standings, _ int64) (state.Standings, error) {
		return append(slices.DeleteFunc(list, func(o state.Standing) bool { return added.Find(o.ID) != nil }), added...), nil
	})
}
