// Package trace plays the decision traces that docs/protocol.md describes on the
// Go core, and records random ones for the cores in other languages to match.
package trace

import (
	"encoding/json"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// Name is the breaker's in every trace.
const Name = "db"

// Trace is what happens to one breaker.
type Trace struct {
	About  string      `json:"about"`
	Policy state.Layer `json:"policy"`
	Steps  []Step      `json:"steps"`
}

// Step is a time, at most one input, and what must then hold.
type Step struct {
	At     int64  `json:"at"`
	Random *int64 `json:"random"`

	Link     core.Link      `json:"link"`
	Snapshot *core.Snapshot `json:"snapshot"`
	View     *core.View     `json:"view"`
	Call     *core.Call     `json:"call"`
	Answer   *core.Answer   `json:"answer"`
	Delivery core.Delivery  `json:"delivery"`
	Renew    bool           `json:"renew"`
	Outcomes *core.Outcomes `json:"outcomes"`

	Keep   string          `json:"keep"`
	Ticket string          `json:"ticket"`
	Want   json.RawMessage `json:"want"`
	Report json.RawMessage `json:"report"`
}

// Player gives a trace's steps to a core.
type Player struct {
	*core.Breaker
	tickets map[string]core.Ticket
}

// NewPlayer starts a trace whose first step is at start.
func NewPlayer(policy state.Layer, start int64) *Player {
	return &Player{core.New(Name, policy, start), map[string]core.Ticket{}}
}

// Play applies a step's input.
func (p *Player) Play(s Step) core.Decision {
	random := int64(state.RandomRange / 2)
	if s.Random != nil {
		random = *s.Random
	}
	decision := p.Apply(s.input(p.tickets[s.Ticket]), s.At, random)
	p.tickets[""], p.tickets[s.Keep] = decision.Ticket, decision.Ticket
	return decision
}

func (s *Step) input(ticket core.Ticket) core.Input {
	switch {
	case s.Link != "":
		return s.Link
	case s.Snapshot != nil:
		return *s.Snapshot
	case s.View != nil:
		return *s.View
	case s.Call != nil:
		return *s.Call
	case s.Answer != nil:
		return *s.Answer
	case s.Delivery != "":
		return s.Delivery
	case s.Renew:
		return core.Renew{}
	case s.Outcomes != nil:
		s.Outcomes.Ticket = ticket
		return *s.Outcomes
	}
	return core.Tick{}
}
