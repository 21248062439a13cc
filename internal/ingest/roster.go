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

// enrol notes one client's reports. If they were overtaken by the end of its stream, it returns those that say again that it has left.
func (r *roster) enrol(now time.Time, reports []state.Report) (leaves []state.Report) {
	if len(reports) == 0 {
		return nil
	}
	caller := reports[0].Caller
	e := r.entry(caller.Client)
	if e == nil {
		return nil
	}
	if caller.Stream > 0 && caller.Stream <= e.ended {
		for i := range reports {
			leaves = append(leaves, state.Report{Entry: state.Entry{Name: reports[i].Name}, Caller: caller, Left: true})
		}
		return leaves
	}
	if e.instance, e.stream = caller.Instance, max(e.stream, caller.Stream); e.breakers == nil {
		e.breakers = map[string]time.Time{}
	}
	for i := range reports {
		_, known := e.breakers[reports[i].Name]
		if !known && r.size == maxRoster {
			continue
		}
		if e.breakers[reports[i].Name] = now; !known {
			r.size++
		}
	}
	return nil
}

// leave returns a report for each breaker that must hear of a departure.
func (r *roster) leave(now time.Time, d store.Departure) (leaves []state.Report) {
	e := r.entry(d.Client)
	if e == nil || d.Stream <= e.ended && !d.Exited {
		return nil
	}
	if e.ended, e.endedAt = max(e.ended, d.Stream), now; d.Stream < e.stream && !d.Exited {
		return nil // it is back already
	}
	caller := state.Caller{Instance: e.instance, Client: d.Client, Stream: d.Stream}
	for name := range e.breakers {
		leaves = append(leaves, state.Report{Entry: state.Entry{Name: name}, Caller: caller, Left: true, Exited: d.Exited})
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
