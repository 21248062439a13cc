package watch

import (
	"context"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// followStandings applies each standing override to the idle breakers as it starts and ends, until the context ends.
// It logs one line for the override, and none for its breakers.
func (m *Mirror) followStandings(ctx context.Context) {
	var known state.Standings
	for knownAt, wait := int64(0), time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-m.standingChanged:
		case <-time.After(wait):
		}
		list, now := m.store.Standings(), m.store.Now()
		if changed := m.compareStandings(known, knownAt, list, now); len(changed) > 0 {
			_ = m.store.ApplyStandings(ctx, changed) // the audit finishes what this could not
		}
		known, knownAt, wait = list, now, time.Minute
		for _, o := range list {
			if o.From > now && !o.Over(now) {
				wait = min(wait, state.Duration(o.From-m.store.Now()))
			}
		}
	}
}

// compareStandings returns the patterns of the overrides that have started or stopped, and reports those that the store has lost.
func (m *Mirror) compareStandings(before state.Standings, then int64, after state.Standings, now int64) (changed state.Patterns) {
	for _, o := range before {
		later := after.Find(o.ID)
		if later == nil && !o.Over(now) {
			m.mu.Lock()
			m.losses.Overrides++
			m.mu.Unlock()
			m.log.Error("the store has lost a standing override; set it again", "match", string(o.Match), "forced", string(o.State), "when", protocol.Schedule(&o), "actor", o.Note.Actor)
		}
		if o.InForce(then) && (later == nil || later.Over(now)) {
			changed = append(changed, o.Match)
		}
	}
	for _, o := range after {
		earlier := before.Find(o.ID)
		if !o.InForce(now) || earlier != nil && earlier.InForce(then) {
			continue
		}
		if changed = append(changed, o.Match); earlier != nil {
			m.log.Info("a scheduled override has started", "id", o.ID, "match", string(o.Match), "forced", string(o.State))
		}
	}
	return changed
}

// patternsOfChanges returns the pattern of each override that is in only one of the lists, or differs between them.
func patternsOfChanges(before, after state.Standings) (changed state.Patterns) {
	count := map[state.Standing]int{}
	for _, o := range slices.Concat(before, after) {
		count[o]++
	}
	for o, lists := range count {
		if lists == 1 {
			changed = append(changed, o.Match)
		}
	}
	return changed
}
