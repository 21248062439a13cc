package ingest

import (
	"maps"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// maxRoster bounds the clients and their breakers together. Past it, a client's place in a breaker lapses by itself.
	maxRoster = 500_000
	// A client that has left is remembered for longer than one of its reports can be on the way.
	leftMemory = time.Minute
	// strideMemory is about how many of a client's reports show how they are spread over the replicas.
	strideMemory = 4
)

// roster remembers on which breakers each connected client has reported through
// this replica. Its stream may be on another, so every replica hears of every departure.
type roster struct {
	clients map[string]*rosterEntry
	crowds  map[string]*crowd
	// pooling holds the crowds that are large enough.
	pooling map[string]*crowd
	size    int
}

func newRoster() roster {
	return roster{clients: map[string]*rosterEntry{}, crowds: map[string]*crowd{}, pooling: map[string]*crowd{}}
}

type rosterEntry struct {
	instance string
	places   map[string]*place
	// stream is the latest that its reports named, and ended the latest that is known to have ended, at endedAt.
	stream, ended int64
	endedAt       time.Time
	// sequence numbers its latest report here, and skipped is how many it usually sends elsewhere between two that come here.
	sequence int64
	skipped  float64
}

func (r *roster) entry(client string) *rosterEntry {
	e := r.clients[client]
	if e == nil && r.size < maxRoster {
		e = &rosterEntry{}
		r.clients[client], r.size = e, r.size+1
	}
	return e
}

// enrol notes one client's reports, and gives a result to each that a pool has taken.
// If they were overtaken by the end of its stream, it returns those that say again that it has left.
func (r *roster) enrol(now time.Time, reports []state.Report, results []store.Result, pace time.Duration) (leaves []state.Report) {
	for i := range reports {
		report := &reports[i]
		if report.Client == "" {
			continue
		}
		e := r.entry(report.Client)
		if e == nil {
			break
		}
		if report.Stream > 0 && report.Stream <= e.ended {
			leaves = append(leaves, state.Report{Entry: state.Entry{Name: report.Name}, Caller: report.Caller, Left: true})
			continue
		}
		e.note(report)
		if p := r.place(e, report.Name); p != nil {
			if p.reportedAt, p.share = now, 1/(1+e.skipped); p.absorb(now, report, pace) {
				results[i].View = p.crowd.view
			}
		}
	}
	return leaves
}

func (e *rosterEntry) note(report *state.Report) {
	if report.Stream == e.stream && e.sequence > 0 && report.Sequence > e.sequence {
		e.skipped += (float64(report.Sequence-e.sequence-1) - e.skipped) / strideMemory
	}
	e.instance, e.stream, e.sequence = report.Instance, max(e.stream, report.Stream), max(e.sequence, report.Sequence)
}

// place returns a client's place in a breaker, or nil if there is no room for it.
func (r *roster) place(e *rosterEntry, name string) *place {
	if p := e.places[name]; p != nil || r.size >= maxRoster {
		return p
	}
	if r.crowds[name] == nil {
		r.crowds[name] = &crowd{}
	}
	if e.places == nil {
		e.places = map[string]*place{}
	}
	p := &place{crowd: r.crowds[name]}
	e.places[name], r.size = p, r.size+1
	if p.crowd.size++; p.crowd.size == poolFrom {
		r.pooling[name] = p.crowd
	}
	return p
}

func (r *roster) vacate(e *rosterEntry, name string) {
	p := e.places[name]
	p.moveTo(nil)
	delete(e.places, name)
	r.size--
	if p.crowd.size--; p.crowd.size == 0 && r.pooling[name] == nil {
		delete(r.crowds, name)
	}
}

// leave returns a report for each breaker that must hear of a departure. That is all that
// the client held, since it may have been a member of its own through another replica.
func (r *roster) leave(now time.Time, d store.Departure) (leaves []state.Report) {
	e := r.entry(d.Client)
	if e == nil || d.Stream <= e.ended && !d.Exited {
		return nil
	}
	if e.ended, e.endedAt = max(e.ended, d.Stream), now; d.Stream < e.stream && !d.Exited {
		return nil // it is back already
	}
	caller := state.Caller{Instance: e.instance, Client: d.Client, Stream: d.Stream}
	for name := range e.places {
		leaves = append(leaves, state.Report{Entry: state.Entry{Name: name}, Caller: caller, Left: true, Exited: d.Exited})
		r.vacate(e, name)
	}
	e.places = nil
	return leaves
}

// poolReports returns the reports of the pools that are due, and of those whose breakers are about to be judged on other reports.
func (r *roster) poolReports(now time.Time, others []state.Report, pace time.Duration) (reports []state.Report) {
	judged := map[string]bool{}
	for i := range others {
		judged[others[i].Name] = true
	}
	for name, c := range r.pooling {
		for policy, p := range c.pools {
			if p.isSpent() {
				delete(c.pools, policy)
			} else if judged[name] || p.isDue(now, pace) {
				reports = append(reports, p.report(now, c.view))
			}
		}
		if c.size == 0 && len(c.pools) == 0 {
			delete(r.pooling, name)
			delete(r.crowds, name)
		}
	}
	return reports
}

// settle takes what came of the reports that went to Redis.
func (r *roster) settle(reports []state.Report, results []store.Result, s *store.Store) {
	learned := map[*state.View]bool{}
	for i, result := range results {
		report := &reports[i]
		c := r.pooling[report.Name]
		if c == nil || result.Err != nil {
			continue
		}
		if !learned[result.View] {
			learned[result.View] = true
			c.learn(s.Resolve(*result.View), s.Policies().For(report.Name))
		}
		if e := r.clients[report.Client]; e != nil && e.places[report.Name] != nil {
			e.places[report.Name].settle(report, result)
		} else if report.Pool.Is {
			c.pools[*report.Policy].unanswered = false
		}
	}
}

// tidy forgets what has lapsed.
func (r *roster) tidy(now time.Time) {
	maps.DeleteFunc(r.clients, func(_ string, e *rosterEntry) bool {
		for name, p := range e.places {
			if now.Sub(p.reportedAt) > wire.HoldLength {
				r.vacate(e, name)
			}
		}
		gone := len(e.places) == 0 && now.Sub(e.endedAt) > leftMemory
		if gone {
			r.size--
		}
		return gone
	})
}
