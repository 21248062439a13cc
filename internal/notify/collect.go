package notify

import (
	"maps"
	"slices"
	"strconv"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

const (
	// overlap is how far back notices are read again, since replicas do not file them in order of time.
	overlap = 60_000
	// missingGrace is how long an incident may be missing. After a wipe, the replica that records incidents puts them back.
	missingGrace = 15_000
)

// followed is an incident whose start has been queued.
type followed struct {
	// Outline is enough of it to tell of its end if the store loses it.
	Outline protocol.Incident `json:"outline"`
	// Announced is the id of the message that tells of its start, once there is one.
	Announced string `json:"announced,omitempty"`
	// Done says that nothing more is to be told.
	Done         bool  `json:"done,omitempty"`
	MissingSince int64 `json:"missing_since,omitempty"`
}

// collectIncidents queues the starts and ends among the recent incidents. It returns
// the ids of those that are no longer recent, and whose end has yet to be told.
func (o *outbox) collectIncidents(r *config.Receiver, recent []*incident.Record, now int64) (missing []string) {
	present := map[string]bool{}
	for _, record := range recent {
		present[record.ID] = true
		switch f := o.Followed[record.ID]; {
		case f != nil && record.EndedAt != nil:
			o.end(r, update{Incident: new(record.Incident)}, now)
		case f == nil && r.Match.Match(record.Breaker) && record.Unplanned() >= r.After.Milliseconds():
			o.start(record.Incident, now)
		}
	}
	for id, f := range o.Followed {
		switch {
		case present[id]:
			f.MissingSince = 0
		case f.MissingSince == 0:
			f.MissingSince = now
		case now < f.MissingSince+missingGrace:
		case f.Done:
			delete(o.Followed, id)
		case f.Announced != "":
			missing = append(missing, id)
		}
	}
	slices.Sort(missing)
	return missing
}

func (o *outbox) start(i protocol.Incident, now int64) {
	o.Followed[i.ID] = &followed{Outline: protocol.Incident{
		ID: i.ID, Breaker: i.Breaker, Namespace: i.Namespace, StartedAt: i.StartedAt, Health: i.Health, Cause: i.Cause, Shadow: i.Shadow,
		Instances: []string{}, Actions: []protocol.Event{},
	}}
	o.add(update{ID: i.ID, Type: incidentStarted, At: i.StartedAt.UnixMilli(), Breaker: i.Breaker, Incident: &i}, now)
}

// end queues the end of a followed incident, once, and not before its start is on its way.
func (o *outbox) end(r *config.Receiver, u update, now int64) {
	f := o.Followed[u.Incident.ID]
	if f.Done || f.Announced == "" {
		return
	}
	f.Done = true
	if formats[r.Format].resolves {
		for _, other := range o.Followed {
			if other.Announced == f.Announced && !other.Done {
				return
			}
		}
	}
	u.ID, u.Type, u.At, u.Breaker, u.Announced = u.Incident.ID, incidentEnded, u.Incident.EndedAt.UnixMilli(), u.Incident.Breaker, f.Announced
	o.add(u, now)
}

// endLost ends an incident that the store no longer has, so that no alert stays open for ever.
func (o *outbox) endLost(r *config.Receiver, id string, now int64) {
	outline := o.Followed[id].Outline
	outline.EndedAt, outline.Duration = new(state.Time(now)), now-outline.StartedAt.UnixMilli()
	outline.Explanation = "The store lost this incident, so its counts and its real end are not known."
	o.end(r, update{Incident: &outline, Lost: true}, now)
}

// collectNotices queues the notices that are new, and reports whether one says that the receiver took a sample.
func (o *outbox) collectNotices(r *config.Receiver, notices []notice, now int64) (tookSample bool) {
	for _, n := range notices {
		_, seen := o.Seen[n.ID]
		switch o.Seen[n.ID] = n.Filed; {
		case seen:
		case n.Type == tested:
			tookSample = tookSample || n.Receiver == r.Name
		case n.Type == overrideChanged && takesChanges(r) && r.Match.Overlap(state.Pattern(n.Breaker)):
			o.add(n.update, now)
		}
	}
	// From moves only when there is something to forget, so that an idle outbox is not written.
	before := len(o.Seen)
	if maps.DeleteFunc(o.Seen, func(_ string, filed int64) bool { return filed < now-overlap }); len(o.Seen) < before {
		o.From = now - overlap
	}
	return tookSample
}

func (o *outbox) collectWipe(at, now int64) {
	if at >= o.From && at != o.Wiped {
		o.Wiped = at
		o.add(update{ID: strconv.FormatInt(at, 10), Type: storeWiped, At: at}, now)
	}
}
