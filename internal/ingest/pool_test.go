package ingest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

const pooledClients = 100

// pooled is a queue that the test flushes, and clients of the breaker "dep" that are all in a pool.
type pooled struct {
	*testing.T
	*Queue
	view      state.View
	sequences [pooledClients]int64
	counted   state.Counts
}

func newPooled(t *testing.T, policy state.Layer) *pooled {
	p := &pooled{T: t}
	s, err := store.Open(store.Address{URL: StartRedis(t).URL()}, store.Options{Observe: func(e store.Effect) {
		p.counted.Successes += e.Counted.Successes
		p.counted.Failures += e.Counted.Failures
		p.counted.Refused += e.Counted.Refused
	}})
	Must(t, err)
	t.Cleanup(func() { Must(t, s.Close()) })
	p.Queue = New(s)
	healthy := state.Entry{Policy: &policy, Started: 1, Successes: 1}
	Equal(t, "first reports that went to Redis", p.send(0, pooledClients, healthy), pooledClients)
	Equal(t, "reports that went to Redis to join the pool", p.send(0, pooledClients, healthy), pooledClients)
	return p
}

// send has some clients report an entry, and returns how many of them went to Redis one by one.
func (p *pooled) send(from, to int, e state.Entry) (unpooled int) {
	e.Name, e.Generation, e.Version = "dep", p.view.Generation, p.view.Version
	for i := from; i < to; i++ {
		p.sequences[i]++
		r := state.Report{Entry: e, Caller: state.Caller{Client: fmt.Sprint("client", i), Instance: fmt.Sprint("web-", i), Stream: 1}, Sequence: p.sequences[i]}
		sub, err := p.enqueue(p.Context(), []state.Report{r}, make([]store.Result, 1), nil)
		if Must(p, err); sub != nil {
			defer sub.cancel()
			unpooled++
		}
	}
	p.flush(p.Context())
	p.view = *p.roster.crowds["dep"].view
	return unpooled
}

// read has the pools reported, as they are beside any other report, and returns the breaker.
func (p *pooled) read() *store.Breaker {
	pools := p.roster.poolReports(time.Now(), []state.Report{{Entry: state.Entry{Name: "dep"}}}, wire.MinPace)
	p.roster.settle(pools, p.store.Report(p.Context(), pools, wire.MinPace), p.store)
	b, err := p.store.Get(p.Context(), "dep")
	Must(p, err)
	return b
}

func inBothModes(t *testing.T, test func(p *pooled, policy *state.Layer)) {
	t.Parallel()
	for _, text := range []string{`{}`, `{"cooldown":"1h"}`} {
		t.Run(text, func(t *testing.T) {
			var policy state.Layer
			Must(t, policy.UnmarshalJSON([]byte(text)))
			test(newPooled(t, policy), &policy)
		})
	}
}

func TestHealthyClientsCostRedisOneMemberAndLoseNothing(t *testing.T) {
	inBothModes(t, func(p *pooled, policy *state.Layer) {
		noisy := state.Entry{Policy: policy, Started: 22, Successes: 19, Failures: 1, Kinds: state.Kinds{"timeout": 1}, Running: 2, JustStarted: 2}
		Equal(p, "reports that went to Redis", p.send(0, pooledClients, noisy), 0)
		p.sequences[0]--
		Equal(p, "resends that did", p.send(0, 1, noisy), 0)
		b := p.read()
		Equal(p, "what was counted", p.counted, state.Counts{Successes: 21 * pooledClients, Failures: pooledClients})
		Equal(p, "members in Redis", len(b.Members), 1)
		Equal(p, "members listed", b.MemberList().Count, pooledClients)
		Equal(p, "voters", b.Votes.Marks[state.MarkVoter], pooledClients)
		Equal(p, "calls just started", b.Votes.JustStarted, 2*pooledClients)

		p.Depart(store.Departure{Client: "client7", Stream: 1})
		Equal(p, "members listed once one has left", p.read().MemberList().Count, pooledClients-1)
		p.send(0, 1, noisy)
		p.emptyPools(p.Context())
		Equal(p, "successes once the replica has stopped", p.counted.Successes, 21*pooledClients+19)
	})
}

func TestEachPooledClientHasASayInTheQuorum(t *testing.T) {
	inBothModes(t, func(p *pooled, policy *state.Layer) {
		failing := state.Entry{Policy: policy, Started: 30, Failures: 30, Run: 30}
		Equal(p, "failing reports that went to Redis", p.send(0, 50, failing), 50)
		b := p.read()
		Equal(p, "with half of them failing", fmt.Sprint(b.State, " ", b.Votes.Marks[state.MarkFailing], " of ", b.Votes.Marks[state.MarkVoter]), "closed 50 of 100")
		for range 2 {
			Equal(p, "reports of a lone success that went to Redis", p.send(0, 1, state.Entry{Policy: policy, Started: 1, Successes: 1}), 1)
		}
		p.send(50, 51, failing)
		Equal(p, "has tripped with one more", p.read().State != state.Closed, true)

		refusing := state.Entry{Policy: policy, Refused: 3, Refusals: map[state.Reason]int64{state.Reason(p.view.State): 3}}
		Equal(p, "reports of refusals that went to Redis", p.send(0, pooledClients, refusing), 0)
		Equal(p, "failing members", len(p.read().MemberList().Failing), 51)
		Equal(p, "refusals counted", p.counted.Refused, 3*pooledClients)
	})
}

func TestAPoolsReportIsSentAgainUntilItIsAnsweredAndCountsOnce(t *testing.T) {
	p := newPooled(t, state.Layer{})
	p.send(0, pooledClients, state.Entry{Policy: new(state.Layer), Started: 1, Successes: 1})
	p.read()
	p.roster.crowds["dep"].pools[state.Layer{}].add(p.view.Generation, &state.Entry{Successes: 7})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{ended, t.Context()} { // it never arrives, and then its answer is lost
		p.store.Report(ctx, p.roster.poolReports(time.Now().Add(time.Second), nil, wire.MinPace), wire.MinPace)
	}
	p.read()
	Equal(t, "successes", p.counted.Successes, 3*pooledClients+7)
}

func TestClientsThatABalancerSpreadsOverTwoReplicasCountForHalfOnEach(t *testing.T) {
	p := newPooled(t, state.Layer{})
	for range 20 {
		for i := range p.sequences {
			p.sequences[i]++
		}
		Equal(t, "reports that went to Redis", p.send(0, pooledClients, state.Entry{Policy: new(state.Layer), Started: 1, Successes: 1}), 0)
	}
	Equal(t, "voters", p.read().Votes.Marks[state.MarkVoter], pooledClients/2)
}
