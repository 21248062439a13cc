package client

import (
	"fmt"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// idleAfter is how long the client keeps a breaker that is unused and that the application does not hold.
const idleAfter = 5 * time.Minute

// maxConfigured bounds the options that outlive their breakers. The first names
// are the ones set up at start, which later code may look up with no options.
const maxConfigured = 1000

// registry holds the breakers, and what the stream says of every name, used here or not.
type registry struct {
	// slots maps a name to its *slot. Reading it takes no lock.
	slots sync.Map

	mu       sync.Mutex
	views    map[string]heldView
	policies state.FilePolicies
	// identity is the store's, as of the last snapshot.
	identity   string
	configured map[string]options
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
	at time.Duration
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
// no I/O. Later calls may omit the options or repeat them; different ones are an error.
// Past the first 1,000 names with options, repeat them or keep the handle, since
// an idle breaker is let go.
//
// A name is 1 to 200 letters, digits and . _ : - and starts with a letter or a digit.
func (c *Client) Breaker(name string, opts ...Option) (*Breaker, error) {
	b := c.registry.find(name)
	if b != nil && len(opts) == 0 {
		return b, nil
	}
	if err := state.CheckName(name); err != nil {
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

func (c *Client) create(name string, opts options, keepOptions bool) *Breaker {
	r := &c.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.find(name); b != nil {
		return b
	}
	if kept, ok := r.configured[name]; ok {
		opts = kept
	} else if keepOptions && len(r.configured) < maxConfigured {
		r.configured[name] = opts
	}
	b := newBreaker(c, name, opts)
	b.slot.weak = weak.Make(b)
	b.slot.strong.Store(b)
	// A change of the link's status reaches only registered breakers, so register first.
	b.update(func() {
		r.slots.Store(name, b.slot)
		b.file = r.policies.For(name)
		if held, ok := r.views[name]; ok {
			b.view = held
		}
		b.resolvePolicy()
	})
	b.touch()
	return b
}

func (c *Client) refreshAll() {
	for b := range c.registry.all() {
		b.update(func() {})
	}
}

func (c *Client) receiveView(view state.View) {
	r, held := &c.registry, heldView{view, c.elapsed()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if view.Version <= r.views[view.Name].Version {
		return
	}
	if view.Plain() {
		delete(r.views, view.Name)
	} else {
		r.views[view.Name] = held
	}
	if b := r.find(view.Name); b != nil {
		b.update(func() { b.offer(held, 0) })
	}
}

func (c *Client) receiveSnapshot(snapshot *protocol.Snapshot) {
	r, at := &c.registry, c.elapsed()
	r.mu.Lock()
	defer r.mu.Unlock()
	wiped := r.identity != "" && r.identity != snapshot.Identity
	r.identity, r.policies, r.views = snapshot.Identity, snapshot.Policies, make(map[string]heldView, len(snapshot.Views))
	for _, view := range snapshot.Views {
		r.views[view.Name] = heldView{view, at}
	}
	for b := range r.all() {
		b.update(func() {
			held, ok := r.views[b.name]
			if !ok {
				held = heldView{state.View{Name: b.name, State: state.Closed, Declared: b.view.Declared}, at}
			}
			b.file, b.alone = r.policies.For(b.name), false
			b.offer(held, math.MaxInt64)
			b.resolvePolicy()
			if b.tookOver {
				b.resetLocal()
			}
			if wiped && c.now()-b.usedAt < b.policy[state.WindowLength] {
				b.joined = false
			}
			if !b.joined {
				b.touch()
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
