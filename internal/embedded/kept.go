package embedded

import (
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// keptBreaker is what operators have done to a breaker, as the data directory holds it.
type keptBreaker struct {
	Override *keptOverride `json:"override,omitempty"`
	Edit     *keptEdit     `json:"edit,omitempty"`
}

type keptOverride struct {
	State   state.State `json:"state"`
	Expires time.Time   `json:"expires,omitzero"`
	Forever bool        `json:"forever,omitempty"`
	state.Note
}

type keptEdit struct {
	Policy state.Patch `json:"policy"`
	state.Note
}

// overrideOf returns a breaker's own override, or nil.
func overrideOf(b *store.Breaker) *keptOverride {
	if !b.HasOwnOverride() {
		return nil
	}
	o := &keptOverride{State: b.State, Forever: b.EndsAt == 0, Note: b.Note}
	if !o.Forever {
		o.Expires = b.Time(b.EndsAt)
	}
	return o
}

// over reports whether there is an override, and its time has run out.
func (o *keptOverride) over(now int64) bool {
	return o != nil && !o.Forever && o.Expires.UnixMilli() <= now
}

// left is what remains of the override in milliseconds, or 0 if it lasts for ever.
func (o *keptOverride) left(now int64) int64 {
	if o.Forever {
		return 0
	}
	return o.Expires.UnixMilli() - now
}

func (o *keptOverride) equal(other *keptOverride) bool {
	return other != nil && o.State == other.State && o.Expires.Equal(other.Expires) && o.Note == other.Note
}
