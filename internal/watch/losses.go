package watch

import (
	"context"
	"maps"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// A wipe, an eviction, an old dump and a failover all look alike from here: an
// override or a live edit is gone, and the breaker's history does not say why.

// Losses counts what this replica has seen the store lose.
type Losses struct{ Wipes, Overrides, LiveEdits int64 }

// Losses returns the counts since the mirror was made.
func (m *Mirror) Losses() Losses {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.losses
}

// change is one breaker's override, or else its live edits.
type change struct {
	name     string
	override bool
}

// causesOfEnd are the events that end or replace the change.
func (c change) causesOfEnd() []state.Cause {
	if c.override {
		return []state.Cause{state.Released, state.OverrideExpired, state.Forced}
	}
	return []state.Cause{state.PolicyEdited}
}

// noteEndedChanges is called, with the lock held, when one view replaces another.
func (m *Mirror) noteEndedChanges(before, after state.View) {
	if before.Forced && !before.Standing && (before.Forever || before.Left > 0) && (!after.Forced || after.Standing || after.State != before.State) {
		m.ended[change{name: before.Name, override: true}] = before
		nudge(m.changeEnded)
	}
	if !before.Live.IsZero() && after.Live != before.Live {
		m.ended[change{name: before.Name}] = before
		nudge(m.changeEnded)
	}
}

// reportLosses asks the store why each change ended, until the context ends.
func (m *Mirror) reportLosses(ctx context.Context) {
	for retry := time.Tick(auditEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-m.changeEnded:
		case <-retry:
		}
		m.mu.Lock()
		ended := maps.Clone(m.ended)
		m.mu.Unlock()
		for c, last := range ended {
			recorded, err := m.store.Recorded(ctx, c.name, last.Version, c.causesOfEnd())
			if err != nil {
				break
			}
			m.mu.Lock()
			if m.ended[c] == last {
				delete(m.ended, c)
			}
			if !recorded {
				m.reportLoss(c, last)
			}
			m.mu.Unlock()
		}
	}
}

func (m *Mirror) reportLoss(c change, last state.View) {
	if !c.override {
		m.losses.LiveEdits++
		m.log.Error("the store has lost a live edit; make it again", "breaker", c.name, "policy", string(wire.JSON(last.Live)))
		return
	}
	left := "forever"
	if !last.Forever {
		left = protocol.Roughly(state.Duration(last.Left))
	}
	m.losses.Overrides++
	m.log.Error("the store has lost an override; set it again", "breaker", c.name, "forced", string(last.State), "left", left)
}
