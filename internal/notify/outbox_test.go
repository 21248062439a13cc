package notify

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/config"
	"github.com/breakerd/breakerd/internal/incident"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// desk steps an outbox on a clock of its own. Each step goes through JSON, as if another replica took it.
type desk struct {
	*testing.T
	receiver config.Receiver
	outbox   outbox
	now      int64
	recent   []*incident.Record
	notices  []notice
	answer   func(*message) *failure
	sent     []*message
	dropped  int
}

func newDesk(t *testing.T, f config.Format) *desk {
	return &desk{
		T: t, now: 1_800_000_000_000, answer: func(*message) *failure { return nil },
		receiver: config.Receiver{Name: "r", Format: f, After: 10 * time.Second},
	}
}

func (d *desk) pass(seconds int) {
	for range seconds {
		d.now += 1000
		for _, r := range d.recent {
			if r.EndedAt == nil {
				r.LastLost = d.now
			}
		}
		var o outbox
		Must(d, json.Unmarshal(wire.JSON(d.outbox), &o))
		o.prepare(d.now)
		for _, id := range o.collectIncidents(&d.receiver, d.recent, d.now) {
			o.endLost(&d.receiver, id, d.now)
		}
		o.collectNotices(&d.receiver, slices.DeleteFunc(slices.Clone(d.notices), func(n notice) bool { return n.Filed < o.From }), d.now)
		d.dropped += o.trim(d.now)
		if o.next(formats[d.receiver.Format], "prod", "r", d.now); o.Sending != nil {
			d.sent = append(d.sent, o.Sending)
			d.dropped += o.settle(d.answer(o.Sending), d.now)
		}
		d.outbox = o
	}
}

func (d *desk) open(name string) *incident.Record {
	r := &incident.Record{UnplannedFrom: d.now, Incident: sampleIncident(name)}
	d.recent = append(d.recent, r)
	return r
}

func (d *desk) end(r *incident.Record) { r.EndedAt = new(state.Time(r.LastLost)) }

func (d *desk) force(name string, filed int64) {
	d.notices = append(d.notices, notice{Filed: filed, update: sampleOverride(name, "maintenance")})
}

func (d *desk) expect(want ...string) {
	d.Helper()
	var got []string
	for _, m := range d.sent {
		got = append(got, fmt.Sprint(m.first().Type, m.breakers()))
	}
	Equal(d, "messages", strings.Join(got, " "), strings.Join(want, " "))
}

func sampleIncident(name string) protocol.Incident {
	return protocol.Incident{
		ID: "id-" + name, Breaker: name, Namespace: "prod", StartedAt: state.Time(1_800_000_000_000), Duration: 61_000, Failed: 31, Refused: 400,
		Health: protocol.Down, Cause: protocol.Tripped, Kinds: state.Kinds{"timeout": 31}, Trips: 1, Instances: []string{"web-1", "web-2"},
		Explanation: "Every call but the probes is refused. Open for 1s: 31 of 40 calls failed (77%), on 2 of 2 instances. Next probe in 29s.",
	}
}

func sampleOverride(name, reason string) update {
	event := protocol.DescribeEvent(state.Event{To: state.Open, Cause: state.Forced, Note: state.Note{Actor: "bob", Reason: reason, Detail: "for 1h"}}, state.Time)
	return update{ID: "forced-" + name, Type: overrideChanged, Breaker: name, Event: &event}
}

func TestAnIncidentIsToldOnceItHasLastedAndOnceItEnds(t *testing.T) {
	d := newDesk(t, config.Webhook)
	d.receiver.Match = state.Patterns{"stripe:*"}
	long, brief := d.open("stripe:charge"), d.open("stripe:refund")
	d.open("mail")
	d.pass(9)
	d.end(brief)
	d.expect()
	d.pass(2)
	d.expect("incident.started[stripe:charge]")
	d.pass(100)
	d.end(long)
	d.pass(60)
	d.recent = nil
	d.pass(60)
	d.expect("incident.started[stripe:charge]", "incident.ended[stripe:charge]")
	Equal(t, "incidents still followed", len(d.outbox.Followed), 0)
}

func TestAHundredBreakersMakeAFewMessages(t *testing.T) {
	for f := range formats {
		for _, perSecond := range []int{100, 10, 2} {
			d := newDesk(t, f)
			for i := range 100 {
				if d.open(fmt.Sprint("customer-", i)); i%perSecond == perSecond-1 {
					d.pass(1)
				}
			}
			d.pass(45)
			for i, r := range d.recent {
				if d.end(r); i%perSecond == perSecond-1 {
					d.pass(1)
				}
			}
			d.pass(45)
			messages, updates := map[messageType]int{}, map[messageType]int{}
			for _, m := range d.sent {
				messages[m.first().Type]++
				updates[m.first().Type] += len(m.Updates)
			}
			t.Logf("%s, %d a second: %v", f, perSecond, messages)
			ends := 100
			if f == config.PagerDuty {
				ends = messages[incidentStarted]
			}
			Equal(t, "starts", updates[incidentStarted], 100)
			Equal(t, "ends", updates[incidentEnded], ends)
			if most := map[int]int{100: 1, 10: 3, 2: 5}[perSecond]; max(messages[incidentStarted], messages[incidentEnded]) > most {
				t.Errorf("%s, %d a second: got %v, want at most %d of each", f, perSecond, messages, most)
			}
		}
	}
}

func TestAnAlertIsResolvedWhenTheLastOfItsIncidentsEnds(t *testing.T) {
	d := newDesk(t, config.PagerDuty)
	a, b := d.open("a"), d.open("b")
	d.pass(20)
	c := d.open("c")
	d.end(a)
	d.pass(20)
	d.expect("incident.started[a b]", "incident.started[c]")
	d.end(b)
	d.end(c)
	d.pass(2)
	d.expect("incident.started[a b]", "incident.started[c]", "incident.ended[b]", "incident.ended[c]")
	Equal(t, "the first alert", d.sent[2].first().Announced, d.sent[0].ID)
	Equal(t, "the second alert", d.sent[3].first().Announced, d.sent[1].ID)
}

func TestAnEndWaitsForItsStartThroughAReceiversOutage(t *testing.T) {
	d := newDesk(t, config.Webhook)
	d.answer = func(*message) *failure { return &failure{reason: "down"} }
	d.force("mail", d.now)
	r := d.open("stripe")
	d.pass(20)
	d.end(r)
	d.pass(20)
	Equal(t, "the id of a retry", d.sent[len(d.sent)-1].ID, d.sent[0].ID)
	Equal(t, "error", d.outbox.status().Error, "down")
	d.sent, d.answer = nil, func(*message) *failure { return nil }
	d.pass(10)
	d.expect("override.changed[mail]", "incident.started[stripe]", "incident.ended[stripe]")
	Equal(t, "status", d.outbox.status(), protocol.Receiver{})
}

func TestAMessageThatIsObjectedToHoldsUpNoOther(t *testing.T) {
	d := newDesk(t, config.Webhook)
	d.answer = func(m *message) *failure {
		if m.first().Type == overrideChanged {
			return &failure{reason: "400", remedy: setAside}
		}
		return nil
	}
	d.force("mail", d.now)
	d.open("stripe")
	d.pass(11)
	Equal(t, "the last message", d.sent[len(d.sent)-1].first().Type, incidentStarted)
	Equal(t, "error", d.outbox.status().Error, "400")
	d.now += giveUpAfter
	d.pass(1)
	Equal(t, "dropped", d.dropped, 1)
	Equal(t, "pending", d.outbox.status().Pending, 0)
}

func TestAnOutboxIsBounded(t *testing.T) {
	d := newDesk(t, config.Slack)
	d.answer = func(*message) *failure { return &failure{reason: "down"} }
	for i := range maxPending + 7 {
		d.force(fmt.Sprint(i), d.now)
	}
	d.pass(2)
	Equal(t, "dropped", d.dropped, 7)
	d.now += giveUpAfter
	d.pass(1)
	Equal(t, "dropped in the end", d.dropped, maxPending+7)
}

func TestANoticeIsToldOnceEvenIfItIsFiledOutOfOrder(t *testing.T) {
	d := newDesk(t, config.Slack)
	d.force("from-before-the-receiver", d.now-2*overlap)
	d.force("a", d.now)
	d.pass(30)
	d.force("b", d.now-40_000)
	d.pass(200)
	d.expect("override.changed[a]", "override.changed[b]")
	Equal(t, "notices remembered", len(d.outbox.Seen), 0)
}

func TestAnIncidentThatTheStoreLostEndsButNotIfItIsPutBack(t *testing.T) {
	d := newDesk(t, config.Slack)
	kept := d.open("kept")
	d.open("lost")
	d.pass(11)
	d.recent = nil
	d.pass(6)
	d.recent = append(d.recent, kept)
	d.pass(60)
	d.expect("incident.started[kept lost]", "incident.ended[lost]")
	Contains(t, d.sent[1].title(), "The store has lost the incident of lost")
}

func TestAPagerDutyKeyThatTakesNoChangeEventsIsSentOnlyIncidents(t *testing.T) {
	d := newDesk(t, config.PagerDuty)
	d.receiver.Secret = []byte("R0123456789")
	d.force("mail", d.now)
	d.open("stripe")
	d.pass(20)
	d.expect("incident.started[stripe]")
}
