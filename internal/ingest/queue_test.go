package ingest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestReportsThatWaitTogetherShareAScript(t *testing.T) {
	var scripts, successes atomic.Int64
	s, err := store.OpenEmbedded(t.Context(), t.TempDir(), store.Options{Observe: func(effect store.Effect) {
		scripts.Add(1)
		successes.Add(effect.Counted.Successes)
	}})
	Must(t, err)
	defer s.Close()
	m := New(s)
	var queue []*submission
	for i := range 50 {
		report := state.Report{Caller: state.Caller{Instance: fmt.Sprint("i", i)}, Outcomes: state.Outcomes{Counts: state.Counts{Successes: 3}}}
		queue = append(queue, &submission{ctx: t.Context(), done: make(chan struct{}), entries: []Entry{
			{Name: "a", Report: store.Report{Report: report}}, {Name: "b", Report: store.Report{Report: report}},
		}})
	}
	m.flush(t.Context(), queue)
	Equal(t, "scripts and successes", fmt.Sprint(scripts.Load(), successes.Load()), "2 300")
	Equal(t, "the view that an entry gets", queue[49].entries[1].View.Name, "b")
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	m := New(nil)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	waiting.Go(func() { _ = m.Submit(ctx, make([]Entry, maxQueued)) })
	<-m.wake
	Equal(t, "error", m.Submit(ctx, make([]Entry, 1)), ErrBusy)
	cancel()
	waiting.Wait()
}

func TestThePaceFollowsTheLoad(t *testing.T) {
	var p pacer
	now := time.Now()
	settle := func(clients int) time.Duration {
		for range 50 {
			now = now.Add(p.Pace())
			p.record(now, clients, 10*clients, 10)
		}
		return p.Pace()
	}
	Equal(t, "pace of 10 clients", settle(10), protocol.MinPace)
	if some, many := settle(200), settle(600); some <= protocol.MinPace || many < 2*some || many >= protocol.MaxPace {
		t.Fatalf("200 clients are paced at %s and 600 at %s", some, many)
	}
	Equal(t, "pace of 100,000 clients", settle(100_000), protocol.MaxPace)
	Equal(t, "pace once they have gone", settle(10), protocol.MinPace)
}
