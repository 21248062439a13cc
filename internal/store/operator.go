package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Target is the breaker that an operator acts on.
type Target struct {
	Name string
	// Create makes a missing breaker, even past the limit.
	Create bool
	Note   state.Note
	// Tags, unless nil, lets the change be made only to a breaker that has one of them.
	Tags []string
}

// Refusal is an [ErrForced] or an [ErrChanged], with the breaker that was left as it is.
type Refusal struct {
	cause   error
	Breaker *Breaker
}

func (r *Refusal) Error() string { return r.cause.Error() }
func (r *Refusal) Unwrap() error { return r.cause }

func (t Target) call(c call) *call {
	c.name, c.args = t.Name, append(c.args, encodeNote(t.Note))
	if t.Create {
		c.creation = always
	}
	if t.Tags != nil {
		c.precondition = "," + strings.Join(t.Tags, ",") + ","
	}
	return &c
}

func (s *Store) operate(ctx context.Context, c *call) (*Breaker, error) {
	c.detail = withHistory
	// The members are read apart, in pages, and cost the change no time unless it is about to delete them.
	var members []string
	var unread error
	if c.script == deleteScript {
		members, unread = s.readMembers(ctx, c.name)
	}
	if s.run(ctx, c); c.script == deleteScript && c.result != "" {
		c.events = append(c.events, decodeEvent(c.result))
	}
	if len(c.events) > 0 {
		s.opts.Observe(c.effect())
	}
	if c.err != nil {
		return nil, asReadOnly(c.err)
	}
	if c.script != deleteScript {
		members, unread = s.readMembers(ctx, c.name)
	}
	c.fields = append(c.fields, members...)
	b := c.breaker()
	b.Uncounted = s.TakesNoWrites()
	b.Complete, b.Unchanged, b.deleted = unread == nil, c.result == "unchanged", c.script == deleteScript
	return b, nil
}

func (s *Store) operateDurably(ctx context.Context, c *call) (b *Breaker, err error) {
	err = s.durably(ctx, func(ctx context.Context) (_ []*Breaker, err error) {
		if b, err = s.operate(ctx, c); err != nil {
			return nil, err
		}
		return []*Breaker{b}, nil
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Get makes the changes that are due, and returns the whole breaker.
func (s *Store) Get(ctx context.Context, name string) (*Breaker, error) {
	b, err := s.operate(ctx, &call{script: readScript, name: name})
	if errors.Is(err, ErrReadOnly) {
		return s.getWithoutWriting(ctx, name)
	} else if err == nil && !b.Complete {
		return nil, fmt.Errorf("%w: the members could not be read", ErrUnavailable)
	}
	return b, err
}

// Views makes the changes that are due, and returns the view of each name that
// could be read. A missing breaker is closed, with version 0.
func (s *Store) Views(ctx context.Context, names []string) ([]state.View, error) {
	calls := make([]*call, len(names))
	for i, name := range names {
		calls[i] = &call{script: readScript, name: name, detail: viewOnly}
	}
	s.run(ctx, calls...)
	var views []state.View
	var refused []string
	var err error
	for _, c := range calls {
		switch {
		case errors.Is(c.err, ErrNotFound):
			views = append(views, state.View{Name: c.name, State: state.Closed, Plain: true})
		case refusesWrites(c.err):
			refused = append(refused, c.name)
		case c.err != nil:
			err = c.err
		default:
			views = append(views, c.view)
		}
		if len(c.events) > 0 {
			s.opts.Observe(c.effect())
		}
	}
	stored, readErr := s.viewsWithoutWriting(ctx, refused)
	return append(views, stored...), errors.Join(err, readErr)
}

// Force sets an override that lasts for length milliseconds, or for ever if that is 0.
func (s *Store) Force(ctx context.Context, t Target, to state.State, length int64) (*Breaker, error) {
	return s.operateDurably(ctx, forceCall(t, to, length))
}

func forceCall(t Target, to state.State, length int64) *call {
	return t.call(call{script: forceScript, args: []string{string(to), itoa(length)}})
}

// Release ends the breaker's own override, if there is one. Under a standing one alone it returns [ErrForced].
func (s *Store) Release(ctx context.Context, t Target) (*Breaker, error) {
	return s.operateDurably(ctx, t.call(call{script: releaseScript}))
}

// Reset closes and empties the breaker. During an override it returns [ErrForced].
func (s *Store) Reset(ctx context.Context, t Target) (*Breaker, error) {
	return s.operate(ctx, t.call(call{script: resetScript}))
}

// Edit patches the live policy layer, or an empty one if replace is set.
func (s *Store) Edit(ctx context.Context, t Target, patch state.Patch, replace bool) (*Breaker, error) {
	return s.operateDurably(ctx, editCall(t, patch, replace))
}

func editCall(t Target, patch state.Patch, replace bool) *call {
	var cleared []string
	for _, field := range patch.Clear {
		cleared = append(cleared, field.String())
	}
	return t.call(call{script: editScript, args: []string{encodeLayer(patch.Set), strings.Join(cleared, ","), bit(replace)}})
}

// Delete forgets a breaker and returns it as it was. While it has an override of its own it returns [ErrForced].
func (s *Store) Delete(ctx context.Context, t Target) (*Breaker, error) {
	t.Create = false
	b, err := s.operateDurably(ctx, t.call(call{script: deleteScript}))
	if err != nil {
		return nil, err
	}
	if b.State == "" { // a resend finds only the tombstone
		b.State, b.Since = state.Closed, b.Now
	}
	_ = s.prune(ctx, []string{t.Name}) // the periodic walk of the index would do it too
	return b, nil
}
