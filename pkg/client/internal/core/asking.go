package core

import (
	"cmp"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// takeWants returns a want for each priority that has a demand and may ask.
func (p *permits) takeWants(now int64) (wants []state.Want) {
	for priority := range p.lanes {
		l := &p.lanes[priority]
		if l.askAt > now || len(l.waiting) == 0 && l.offered == 0 {
			continue
		}
		want := state.Want{Priority: state.Priorities[priority], Offered: l.offered, Over: now - max(l.wantedAt, p.limitedAt)}
		for _, held := range p.held {
			if held.priority == priority {
				want.Held += held.count
			}
		}
		for _, w := range l.waiting[:min(len(l.waiting), state.MaxWantedCosts)] {
			want.Costs, w.asked = append(want.Costs, w.Cost), true
		}
		l.offered, l.wantedAt = 0, now
		wants = append(wants, want)
	}
	return wants
}

// receive takes the answer to a report's wants. It is outdated if a newer view came first,
// which may have freed what the answer says to wait for.
func (p *permits) receive(now int64, grant *state.Grant, outdated bool) {
	p.reviewDue = true
	for i := range p.lanes {
		for _, w := range p.lanes[i].waiting {
			w.passedOver, w.asked = w.asked && !outdated, false
		}
	}
	if grant == nil {
		return
	}
	p.ownRate, p.prompt = grant.OwnRate, grant.Prompt
	for _, given := range grant.Permits {
		priority := slices.Index(state.Priorities[:], given.Priority)
		if priority < 0 {
			continue
		}
		if given.Count > 0 {
			// However short their life, they serve the calls that are waiting.
			p.held = append(p.held, batch{priority, min(given.Count, wire.MaxCount), now + min(max(1, given.Valid), wire.MaxMillis)})
		}
		if l := &p.lanes[priority]; !outdated {
			l.askAt, l.reason = now+min(given.AskAfter, wire.MaxMillis), given.Reason
		}
	}
	slices.SortStableFunc(p.held, func(a, b batch) int { return cmp.Compare(a.expires, b.expires) })
}
