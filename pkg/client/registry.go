package client

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// idleAfter is how long the client keeps a breaker that is unused and that the application does not hold.
const idleAfter = 5 * time.Minute

// maxConfigured bounds the breakers that are kept for the sake of their options. The first names are the
// ones set up at start. Later code may look them up with no options, and their policies must hold while they are idle.
const maxConfigured = 1000

// registry holds the breakers, and what the stream says of every name, used here or not.
type registry struct {
	// slots maps a name to its *slot. Reading it takes no lock.
	slots sync.Map

	mu    sync.Mutex
	views map[string]heldView
	// inFile holds the patterns for which the service's file has a policy.
	inFile []state.Pattern
	// standing arrived at standingAt.
	standing   []wire.StandingView
	standingAt int64
	// identity is the store's, as of the last snapshot.
	identity   string
	configured []*Breaker
}

func (r *registry) init() { r.views = map[string]heldView{} }

// snapshotFor returns what the stream has said of one name. The lock is held.
func (r *registry) snapshotFor(name string) core.Snapshot {
	in := core.Snapshot{Configured: slices.ContainsFunc(r.inFile, func(p state.Pattern) bool { return p.Match(name) })}
	if held, ok := r.views[name]; ok {
		in.View, in.ViewAt = &held.View, held.at
	}
	for _, o := range r.standing {
		if !o.Match.Match(name) {
			continue
		}
		held := core.Standing{State: o.State, From: r.standingAt + o.StartsIn}
		if o.EndsIn > 0 {
			held.Until = r.standingAt + o.EndsIn
		}
		in.Standing = append(in.Standing, held)
	}
	return in
}

// slot holds a breaker strongly while it is in use, and afterwards only for
// as long as the application does. So a handle is never invalid, nor duplicated.
type slot struct {
	weak   weak.Pointer[Breaker]
	strong atomic.Pointer[Breaker]
}

// heldView is a view and when it arrived.
type heldView struct {
	state.View
	at int64
}

func (r *registry) find(name string) *Breaker {
	found, _ := r.slots.Load(name)
	s, ok := found.(*slot)
	if !ok {
		return nil
	}
	if b := s.strong.Load(); b != nil {
		return b
	}
	return s.weak.Value()
}

func (r *registry) all() iter.Seq[*Breaker] {
	return func(yield func(*Breaker) bool) {
		for _, found := range r.slots.Range {
			s, _ := found.(*slot)
			if b := s.weak.Value(); b != nil && !yield(b) {
				return
			}
		}
	}
}

// Breaker returns the breaker with this name, creating it on first use. It does
// no I/O. Later calls may omit the options or repeat them; different ones are an error
// (but see [WithClassifier]). Past the first 1,000 names with options, repeat them or keep
// the handle, since an idle breaker is let go.
//
// A name is 1 to 200 letters, digits and . _ : - and starts with a letter or a digit.
func (c *Client) Breaker(name string, opts ...Option) (*Breaker, error) {
	b := c.registry.find(name)
	if b != nil && len(opts) == 0 {
		return b, nil
	}
	if err := cmp.Or(state.CheckName(name), c.checkMatch(name)); err != nil {
		return nil, fmt.Errorf("breakerd: %w", err)
	}
	wanted, err := applyOptions(opts)
	if err == nil {
		if b == nil {
			b = c.create(name, wanted, len(opts) > 0)
		}
		err = b.options.conflict(wanted)
	}
	if err != nil {
		return nil, fmt.Errorf("breakerd: breaker %s: %w", name, err)
	}
	return b, nil
}

// checkMatch refuses a name that the stream leaves out, since no trip or override of it would ever arrive.
func (c *Client) checkMatch(name string) error {
	if !c.match.Match(name) {
		return fmt.Errorf("breaker %s fits no pattern of Config.Match", name)
	}
	return nil
}

func (c *Client) create(name string, opts options, keepOptions bool) *Breaker {
	r := &c.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.find(name); b != nil {
		return b
	}
	b := newBreaker(c, name, opts)
	if keepOptions && len(r.configured) < maxConfigured {
		r.configured = append(r.configured, b)
	}
	b.slot.weak = weak.Make(b)
	b.slot.strong.Store(b)
	// Nobody may find the breaker before it has its view, and only a registered breaker hears of a change of the link.
	b.update(func(now int64) { b.core.ApplySnapshot(now, r.snapshotFor(name)) })
	r.slots.Store(name, b.slot)
	b.refresh()
	return b
}

func (c *Client) refreshAll() {
	for b := range c.registry.all() {
		b.refresh()
	}
}

func (c *Client) receiveView(view state.View) {
	r := &c.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if view.Version <= r.views[view.Name].Version && !view.Unreadable {
		return
	}
	if view.Plain {
		delete(r.views, view.Name)
	} else {
		r.views[view.Name] = heldView{view, c.now()}
	}
	if b := r.find(view.Name); b != nil {
		b.update(func(now int64) { b.core.ApplyView(now, view, 0) })
	}
}

func (c *Client) receiveSnapshot(snapshot *wire.Snapshot, newStream bool) {
	r, at := &c.registry, c.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	rejoin := newStream || r.identity != snapshot.Identity
	r.identity, r.inFile = snapshot.Identity, snapshot.Configured
	r.standing, r.standingAt = snapshot.Standing, at
	r.views = make(map[string]heldView, len(snapshot.Views))
	for _, view := range snapshot.Views {
		r.views[view.Name] = heldView{view, at}
	}
	for b := range r.all() {
		b.update(func(now int64) {
			if b.core.ApplySnapshot(now, r.snapshotFor(b.name)); rejoin {
				b.core.Announce()
			}
		})
	}
}

// letGo releases the breakers that have been idle, and forgets those that were collected.
func (c *Client) letGo() {
	r, now := &c.registry, c.now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, found := range r.slots.Range {
		s, _ := found.(*slot)
		if b := s.weak.Value(); b == nil {
			r.slots.Delete(name)
		} else if b.idle(now) {
			s.strong.Store(nil)
		}
	}
}
