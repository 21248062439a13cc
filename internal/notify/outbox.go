package notify

import (
	"slices"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// Times here are the store's, in milliseconds.
const (
	// Updates wait for others of their type until a step brings none, or for longestGather.
	longestGather = 5000
	// While messages of one type keep coming, the gap between them doubles from firstGap to longestGap.
	firstGap   = 5000
	longestGap = 30_000

	giveUpAfter = 3 * 24 * 3600 * 1000
	maxPending  = 3000
	maxSetAside = 50
)

// outbox is what one receiver has been told, and has yet to be. It passes from replica to replica.
type outbox struct {
	Pending []update `json:"pending,omitempty"`
	// Sending is tried until it arrives, and nothing passes it.
	Sending *message `json:"sending,omitempty"`
	// SetAside holds messages that the receiver objects to. They are tried when there is nothing else to send.
	SetAside []*message           `json:"set_aside,omitempty"`
	Gaps     map[messageType]span `json:"gaps,omitempty"`

	// Followed holds the incidents that have lasted long enough, by id.
	Followed map[string]*followed `json:"followed,omitempty"`
	// Notices filed before From are dealt with, as are those in Seen, which gives when each was filed.
	From int64            `json:"from"`
	Seen map[string]int64 `json:"seen,omitempty"`
	// Wiped is the time of the last wipe that was queued.
	Wiped int64 `json:"wiped,omitempty"`

	FailingSince int64  `json:"failing_since,omitempty"`
	Error        string `json:"error,omitempty"`
}

type span struct {
	From   int64 `json:"from"`
	Length int64 `json:"length"`
}

// prepare fills in a new outbox, or what JSON left out of a saved one.
func (o *outbox) prepare(now int64) {
	if o.From == 0 {
		o.From = now - overlap
	}
	if o.Gaps == nil {
		o.Gaps = map[messageType]span{}
	}
	if o.Followed == nil {
		o.Followed = map[string]*followed{}
	}
	if o.Seen == nil {
		o.Seen = map[string]int64{}
	}
}

func (o *outbox) add(u update, now int64) {
	u.Queued = now
	o.Pending = append(o.Pending, u)
}

// next chooses the message to be sending, if there is none and one is due.
func (o *outbox) next(f format, namespace, receiver string, now int64) {
	if o.Sending != nil {
		return
	}
	// An alert goes before anything that only informs.
	for _, t := range []messageType{incidentStarted, storeWiped, incidentEnded, overrideChanged} {
		updates := o.takeDue(t, f, now)
		if len(updates) == 0 {
			continue
		}
		o.Sending = newMessage(namespace, receiver, updates)
		for _, u := range updates {
			if incident := o.Followed[u.ID]; incident != nil && t == incidentStarted {
				incident.Announced = o.Sending.ID
			}
		}
		return
	}
	if len(o.SetAside) > 0 {
		o.Sending, o.SetAside = o.SetAside[0], o.SetAside[1:]
	}
}

// takeDue removes and returns a message's worth of updates of one type, unless they should wait for more.
func (o *outbox) takeDue(t messageType, f format, now int64) (taken []update) {
	var waiting []int
	for i, u := range o.Pending {
		if u.Type == t {
			waiting = append(waiting, i)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	alone := t == storeWiped || t == incidentEnded && f.resolves
	oldest, newest, gap := o.Pending[waiting[0]].Queued, o.Pending[waiting[len(waiting)-1]].Queued, o.Gaps[t]
	if !alone && (newest == now && now < oldest+longestGather || gap.From <= now && now < gap.From+gap.Length) {
		return nil
	}
	size := 0
	for _, i := range waiting {
		if size += f.size(&o.Pending[i]); len(taken) > 0 && (alone || size > f.room) {
			break
		}
		taken = append(taken, o.Pending[i])
	}
	for _, i := range slices.Backward(waiting[:len(taken)]) {
		o.Pending = slices.Delete(o.Pending, i, i+1)
	}
	// What did not fit follows at once.
	if len(taken) == len(waiting) {
		if now > gap.From+gap.Length+longestGap {
			gap.Length = 0
		}
		o.Gaps[t] = span{now, min(max(firstGap, 2*gap.Length), longestGap)}
	}
	return taken
}

// settle records how an attempt at Sending ended, and returns how many updates were given up.
func (o *outbox) settle(failed *failure, now int64) (dropped int) {
	if failed == nil {
		o.Sending = nil
		o.recovered()
		return 0
	}
	if o.Error = failed.reason; o.FailingSince == 0 {
		o.FailingSince = now
	}
	switch failed.remedy {
	case drop:
		dropped, o.Sending = len(o.Sending.Updates), nil
	case setAside:
		o.SetAside, o.Sending = append(o.SetAside, o.Sending), nil
	}
	return dropped
}

// recovered notes that the receiver took something.
func (o *outbox) recovered() {
	if o.Sending == nil && len(o.SetAside) == 0 {
		o.FailingSince, o.Error = 0, ""
	}
}

// trim gives up what is too old or past a limit, and returns how many updates that was.
func (o *outbox) trim(now int64) (dropped int) {
	tooOld := func(u *update) bool { return now > u.Queued+giveUpAfter }
	for len(o.Pending) > 0 && (len(o.Pending) > maxPending || tooOld(&o.Pending[0])) {
		if incident := o.Followed[o.Pending[0].ID]; incident != nil {
			incident.Done = true // an end with no start would only puzzle
		}
		dropped, o.Pending = dropped+1, o.Pending[1:]
	}
	for len(o.SetAside) > 0 && (len(o.SetAside) > maxSetAside || tooOld(o.SetAside[0].first())) {
		dropped, o.SetAside = dropped+len(o.SetAside[0].Updates), o.SetAside[1:]
	}
	if o.Sending != nil && tooOld(o.Sending.first()) {
		dropped, o.Sending = dropped+len(o.Sending.Updates), nil
	}
	return dropped
}

// status is what the other replicas show of the outbox.
func (o *outbox) status() protocol.Receiver {
	status := protocol.Receiver{Pending: len(o.Pending), Error: o.Error}
	for _, m := range o.SetAside {
		status.Pending += len(m.Updates)
	}
	if o.Sending != nil {
		status.Pending += len(o.Sending.Updates)
	}
	if o.FailingSince > 0 {
		status.FailingSince = new(state.Time(o.FailingSince))
	}
	return status
}
