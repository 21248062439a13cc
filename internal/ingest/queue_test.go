package ingest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/embedded"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

func TestReportsThatWaitTogetherShareAScript(t *testing.T) {
	var scripts, successes atomic.Int64
	s, err := embedded.Open(t.Context(), t.TempDir(), store.Options{Observe: func(effect store.Effect) {
		scripts.Add(1)
		successes.Add(effect.Counted.Successes)
	}})
	Must(t, err)
	defer s.Close()
	q := New(s.Store)
	done := make(chan []store.Result, 50)
	for i := range 50 {
		a := state.Report{Entry: state.Entry{Name: "a", Successes: 3}, Caller: state.Caller{Instance: fmt.Sprint("i", i)}}
		b := a
		b.Name = "b"
		q.waiting = append(q.waiting, &submission{ctx: t.Context(), reports: []state.Report{a, b}, done: done})
	}
	q.flush(t.Context())
	Equal(t, "scripts", scripts.Load(), 2)
	Equal(t, "successes", successes.Load(), 300)
	Equal(t, "the view that a report gets", (<-done)[1].View.Name, "b")
}

func TestABurstIsSentInPartsAndALeaveWaitsForItsClientsReports(t *testing.T) {
	const clients, breakers = 120, 10
	q := New(nil)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	for i := range clients {
		var reports []state.Report
		for j := range breakers {
			reports = append(reports, state.Report{Entry: state.Entry{Name: fmt.Sprint("dep", j)}, Caller: state.Caller{Client: fmt.Sprint("client", i), Stream: 1}, Sequence: 1})
		}
		waiting.Go(func() { _, _ = q.Submit(ctx, reports, nil) })
		<-q.wake
	}
	last := fmt.Sprint("client", clients-1)
	q.Depart(store.Departure{Client: last, Stream: 1})
	var sent []state.Report
	for backlog := 1; backlog > 0; {
		var part []state.Report
		if _, part, backlog = q.take(); len(part) > reportsPerFlush {
			t.Fatalf("one flush took %d reports", len(part))
		}
		sent = append(sent, part...)
	}
	Equal(t, "reports and leaves", len(sent), (clients+1)*breakers)
	for i, report := range sent {
		Equal(t, "whose report", report.Client, fmt.Sprint("client", min(i/breakers, clients-1)))
		Equal(t, "it is a leave", report.Left, i >= clients*breakers)
	}
	Equal(t, "still queued", q.queued, 0)
}

func TestTheRosterTellsEachBreakerOnceOfAStreamThatEnded(t *testing.T) {
	r, now := New(nil).roster, time.Now()
	report := func(stream int64) (leaves []state.Report) {
		caller := state.Caller{Instance: "web", Client: "client", Stream: stream}
		return r.enrol(now, []state.Report{{Entry: state.Entry{Name: "dep"}, Caller: caller, Sequence: stream}}, make([]store.Result, 1), wire.MinPace)
	}
	report(1)
	report(2)
	Equal(t, "leaves for a stream that has been replaced", len(r.leave(now, store.Departure{Client: "client", Stream: 1})), 0)
	for _, want := range []int{1, 0} {
		Equal(t, "leaves", len(r.leave(now, store.Departure{Client: "client", Stream: 2})), want)
	}
	Equal(t, "leaves after a report that the end of its stream overtook", len(report(2)), 1)
	Equal(t, "leaves after a later stream's report", len(report(3)), 0)
	r.tidy(now.Add(wire.HoldLength + time.Second))
	Equal(t, "what is remembered in the end", r.size+len(r.clients)+len(r.crowds), 0)
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	m := New(nil)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	waiting.Go(func() { _, _ = m.Submit(ctx, make([]state.Report, maxQueued), nil) })
	<-m.wake
	_, err := m.Submit(ctx, make([]state.Report, 1), nil)
	Equal(t, "error", err, ErrBusy)
	cancel()
	waiting.Wait()
}

func TestThePaceFollowsTheLoad(t *testing.T) {
	var p pacer
	now := time.Now()
	settle := func(clients int) time.Duration {
		for range 50 {
			now = now.Add(p.Pace())
			p.record(now, work{requests: clients, waited: clients, entries: 10 * clients, scripts: 10})
		}
		return p.Pace()
	}
	Equal(t, "pace of 10 clients", settle(10), wire.MinPace)
	if some, many := settle(200), settle(600); some <= wire.MinPace || many < 2*some || many >= wire.MaxPace {
		t.Fatalf("200 clients are paced at %s and 600 at %s", some, many)
	}
	Equal(t, "pace of 100,000 clients", settle(100_000), wire.MaxPace)
	settle(10)
	now = now.Add(time.Second)
	p.record(now, work{requests: 4000, pooled: 40_000, clients: 5000})
	Equal(t, "pace once the replica hears only some of its clients", p.Pace(), wire.MaxPace)
	settle(10)
	p.allowFor(10_000)
	Equal(t, "pace behind a burst", p.Pace(), wire.MaxPace)
	Equal(t, "pace once they have gone", settle(10), wire.MinPace)
}

func TestManySmallReportsWaitForCompanyAndFewDoNot(t *testing.T) {
	var p pacer
	now := time.Now()
	lingerAt := func(perSecond int) time.Duration {
		for range 5 {
			now = now.Add(time.Second)
			p.record(now, work{requests: perSecond, waited: perSecond, entries: perSecond, scripts: perSecond / 10})
		}
		Equal(t, "pace", p.Pace(), wire.MinPace)
		return p.linger()
	}
	Equal(t, "linger at 900 reports a second", lingerAt(900), 20*time.Millisecond)
	Equal(t, "linger at 100", lingerAt(100), 0)
}
