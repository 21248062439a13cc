package ingest

import (
	"maps"
	"slices"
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
)

// roster remembers on which breakers each connected client has reported through
// this replica. Its stream may be on another, so every replica hears of every departure.
type roster struct {
	clients map[string]*rosterEntry
	size    int
}

type rosterEntry struct {
	instance string
	// breakers holds when each was last reported on.
	breakers map[string]time.Time
	// stream is the latest that its reports named, and ended the latest that is known to have ended, at endedAt.
	stream, ended int64
	endedAt       time.Time
}

func (r *roster) entry(client string) *rosterEntry {
	e := r.clients[client]
	if e == nil && r.size < maxRoster {
		e = &rosterEntry{}
		r.clients[client], r.size = e, r.size+1
	}
	return e
}

// enrol notes one client's reports, and returns them as they are to be counted.
// One that was overtaken by the end of its stream counts for the instances that have left.
func (r *roster) enrol(now time.Time, reports []state.Report) []state.Report {
	if len(reports) == 0 || reports[0].Stream == 0 {
		return reports
	}
	caller := reports[0].Caller
	e := r.entry(caller.Client)
	if e == nil {
		return reports
	}
	if caller.Stream <= e.ended {
		reports = slices.Clone(reports)
		for i := range reports {
			late := &reports[i]
			late.Caller, late.CutOff, late.Young = state.Caller{Instance: state.Departed, Client: caller.Client}, false, 0
			if late.Finished() == 0 {
				late.Presence = state.Idle
			}
		}
		return reports
	}
	if e.instance, e.stream = caller.Instance, max(e.stream, caller.Stream); e.breakers == nil {
		e.breakers = map[string]time.Time{}
	}
	for i := range reports {
		_, known := e.breakers[reports[i].Breaker]
		if !known && r.size == maxRoster {
			continue
		}
		if e.breakers[reports[i].Breaker] = now; !known {
			r.size++
		}
	}
	return reports
}

// leave returns a report for each breaker that must hear of a departure.
func (r *roster) leave(now time.Time, d store.Departure) (leaves []state.Report) {
	e := r.entry(d.Client)
	if e == nil || d.Stream <= e.ended {
		return nil
	}
	if e.ended, e.endedAt = d.Stream, now; d.Stream < e.stream {
		return nil // it is back already
	}
	presence := state.Disconnected
	if d.Exited {
		presence = state.Exited
	}
	for name := range e.breakers {
		leaves = append(leaves, state.Report{Breaker: name, Presence: presence, Caller: state.Caller{Instance: e.instance, Client: d.Client, Stream: d.Stream}})
	}
	r.size, e.breakers = r.size-len(e.breakers), nil
	return leaves
}

// tidy forgets what has lapsed.
func (r *roster) tidy(now time.Time) {
	r.size = 0
	maps.DeleteFunc(r.clients, func(_ string, e *rosterEntry) bool {
		maps.DeleteFunc(e.breakers, func(_ string, at time.Time) bool { return now.Sub(at) > wire.HoldLength })
		if len(e.breakers) == 0 && now.Sub(e.endedAt) > leftMemory {
			return true
		}
		r.size += 1 + len(e.breakers)
		return false
	})
}
