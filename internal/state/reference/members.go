package reference

import (
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

const (
	maxConnections = 16
	grace          = 3 * second
	maxAhead       = 200
)

// member is a member being changed. One past the limit is not kept.
type member struct {
	state.Member
	instance string
	kept     bool
}

func (f *Fleet) find(instance string) (*member, bool) {
	m, found := f.Member(instance)
	return &member{m, instance, found}, found
}

// edit returns a member and whether it is new. Changes last once they are saved.
func (f *Fleet) edit(instance string) (*member, bool) {
	m, found := f.find(instance)
	m.kept = found || len(f.Members) < f.maxMembers
	f.save(m)
	return m, !found
}

func (f *Fleet) save(m *member) {
	if m.kept {
		f.Members[m.instance] = m.Member
	}
}

// Silent reports whether the scripts may drop a member.
func (f *Fleet) Silent(s *state.Step, instance string) bool {
	m, memory := f.Members[instance], s.Policy.VoteLength()
	if f.State != state.Closed {
		memory += 2 * f.Cooldown
	}
	return m.SeenAt <= s.Now-memory && max(m.Vote.Until, m.Hold.Until) <= s.Now
}

func (m *member) connection(client string) int {
	return slices.IndexFunc(m.Clients, func(c state.Connection) bool { return c.Client == client })
}

func (f *Fleet) arrive(s *state.Step, caller state.Caller, idle bool) *member {
	m, isNew := f.edit(caller.Instance)
	if !idle {
		m.SeenAt = s.Now
	}
	if caller.Stream == 0 {
		return m
	}
	if isNew && f.State != state.Closed && f.count(s, state.MarkHolder) > 0 {
		departed, _ := f.find(state.Departed)
		m.ProbeFailure = departed.ProbeFailure
	}
	m.Clients = slices.Clone(m.Clients)
	if m.connection(caller.Client) < 0 {
		latest := m.Clients[max(0, len(m.Clients)-maxConnections+1):]
		m.Clients = append(slices.DeleteFunc(latest, func(c state.Connection) bool { return c.Until <= s.Now }), state.Connection{Client: caller.Client})
	}
	c := &m.Clients[m.connection(caller.Client)]
	c.Stream, c.Until = max(c.Stream, caller.Stream), (s.Now+protocol.HoldLength.Milliseconds()+minute-1)/minute*minute
	return m
}

func (m *member) failingMarks(s *state.Step) (marks string) {
	switch {
	case m.CutOff:
		return string(state.MarkFailureRate + state.MarkSlowRate + state.MarkLastFailed + state.MarkCutOff)
	case adaptive(s) && m.Ahead > 0:
		return string(state.MarkFailureRate)
	case adaptive(s):
		return ""
	}
	sum := m.Window.Sum(s.Now, s.Policy[state.WindowLength]).WithoutYoung(m.Young)
	for _, rule := range state.Rules {
		if rule.Fails(&s.Policy, sum, m.FailingFrom > 0) && !strings.Contains(marks, string(rule.Mark)) {
			marks += string(rule.Mark)
		}
	}
	return marks
}

// cast works out a member's ballots, and saves it.
func (f *Fleet) cast(s *state.Step, m *member) {
	m.Hold = state.Ballot{}
	for _, c := range m.Clients {
		if c.Until <= s.Now {
			continue
		}
		m.Hold.Until, m.Hold.Stamp, m.Hold.Marks = max(m.Hold.Until, c.Until), f.declaration, max(m.Hold.Marks, string(state.MarkHolder))
		if c.Declaration == f.declaration && f.declaration > 0 {
			m.Hold.Marks = string(state.MarkHolder + state.MarkDeclarer)
		}
	}
	failing, length := m.failingMarks(s), s.Policy.VoteLength()
	slot := max(1, length/state.WindowBuckets)
	if m.instance == state.Departed && failing == "" {
		length /= 3
	}
	marks := state.MarkVoter
	if m.CutOff || len(m.Window.Live(s.Now, length)) > 0 {
		marks += state.MarkCaller
	}
	if m.instance == state.Departed {
		marks += state.MarkDeparted
	} else if m.Hold.Until > 0 {
		marks += state.MarkConnected
	}
	m.Vote = state.Ballot{Until: (m.SeenAt + length) / slot * slot, Stamp: f.Epoch, Marks: string(marks) + failing}
	f.save(m)
}

// count returns how many members carry all of some marks.
func (f *Fleet) count(s *state.Step, marks ...state.Mark) (n int64) {
	for _, m := range f.Members {
		if !slices.ContainsFunc(marks, func(mark state.Mark) bool { return !f.carries(s, &m, mark) }) {
			n++
		}
	}
	return n
}

func (f *Fleet) carries(s *state.Step, m *state.Member, mark state.Mark) bool {
	switch {
	case mark == state.MarkHolder:
		return m.Hold.Has(mark, s.Now)
	case mark == state.MarkDeclarer:
		return m.Hold.Has(mark, s.Now) && m.Hold.Stamp == f.declaration
	case m.Vote.Stamp != f.Epoch:
		return mark == state.MarkVoter && m.Vote.Has(mark, s.Now) && !m.Vote.Has(state.MarkDeparted, s.Now)
	}
	return m.Vote.Has(mark, s.Now)
}

func (f *Fleet) young(s *state.Step) (young int64) {
	for _, m := range f.Members {
		if m.Vote.Stamp == f.Epoch && m.Vote.Until > s.Now {
			young += m.Young
		}
	}
	return young
}

func (f *Fleet) leave(s *state.Step, r *state.Report) {
	m, _ := f.find(r.Instance)
	i := m.connection(r.Client)
	if i < 0 || m.Clients[i].Stream > r.Stream || m.Clients[i].Until <= s.Now+grace {
		return
	}
	if m.Clients[i].Declaration == f.declaration && f.declaration > 0 {
		if f.DeclaredAt = 0; f.declaredByCaller {
			f.DeclaredAt = s.Now
		}
	}
	m.Clients = slices.Clone(m.Clients)
	switch {
	case slices.ContainsFunc(m.Clients, func(c state.Connection) bool { return c.Client != r.Client && c.Until > s.Now+grace }):
		m.Clients = slices.Delete(m.Clients, i, i+1)
		f.cast(s, m)
		return
	case r.Presence == state.Disconnected && m.failingMarks(s) == "" && m.ProbeFailure == 0:
		m.Clients[i].Until = s.Now + grace
		f.cast(s, m)
		m.Vote.Until = min(m.Vote.Until, s.Now+grace)
		f.save(m)
	default:
		delete(f.Members, m.instance)
	}
	f.joinDeparted(s, m)
}

func (f *Fleet) joinDeparted(s *state.Step, m *member) {
	sum := m.Window.Sum(s.Now, s.Policy[state.WindowLength])
	if sum.Finished()+m.ProbeFailure == 0 {
		return
	}
	departed, _ := f.edit(state.Departed)
	sum.Started, sum.Ignored = 0, 0
	departed.Window.Add(s.Now, s.Policy[state.WindowLength], sum)
	departed.SeenAt, departed.FailingFrom, departed.ProbeFailure = max(departed.SeenAt, m.SeenAt), m.FailingFrom, max(departed.ProbeFailure, m.ProbeFailure)
	if departed.Ahead = min(departed.Ahead+m.Ahead, maxAhead); m.Ahead == 0 {
		departed.Ahead = 0
	}
	f.cast(s, departed)
}
