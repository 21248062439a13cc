package client

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client/internal/core"
)

// probe is what a probing call holds. It has both leases when the request for
// the fleet's went unanswered: the service may have granted it all the same,
// and must hear the result or the slot would stay taken.
type probe struct {
	fleetLease, localLease string
	// generation makes the result stale if the lease has ended with it.
	generation string
	// waitLeft is what is left of the time that the call may wait on the service.
	waitLeft time.Duration
	// hurried is set if that wait took so much of the caller's time that missing its deadline proves nothing.
	hurried bool
	// hang fails the probe if it runs too long. settled lets only the first result count.
	hang    *time.Timer
	settled atomic.Bool
}

// seekProbe tries to make this call the probe that the gate offers. It reports false if the call must try the gate again.
func (c *call) seekProbe() (granted bool, err error) {
	b, lease := c.breaker, newID()
	var action core.Action
	b.update(func(now int64) {
		if b.feed(core.Tick{}, now); b.decision.Action != c.gate.Action {
			return
		}
		b.feed(core.Call{Lease: lease}, now)
		action = b.decision.Action
		b.feed(core.Tick{}, now)
	})
	switch action {
	case core.Ask:
		return c.askFleet(lease)
	case core.Probe:
		if c.probe == nil {
			c.probe = &probe{}
		}
		c.probe.localLease = lease
		return true, nil
	default:
		return false, nil
	}
}

// askFleet asks the service for a lease.
func (c *call) askFleet(lease string) (granted bool, err error) {
	type answer struct {
		probe   *probe
		granted bool
	}
	// The request outlives an impatient caller, or short deadlines could hide a dead service.
	b, ctx, answers, asked := c.breaker, c.ctx, make(chan answer), time.Now()
	started := b.client.spawn(func() {
		p, granted := b.ask(lease)
		select {
		case answers <- answer{p, granted}:
		case <-ctx.Done():
			if p != nil {
				p.waitLeft = 0
				b.reportProbe(p, state.Outcomes{Counts: state.Counts{Ignored: 1}}, "")
			}
		}
	})
	if !started {
		b.apply(core.Answer{})
		return false, nil
	}
	select {
	case a := <-answers:
		c.probe = a.probe
		if deadline, ok := ctx.Deadline(); ok && c.probe != nil {
			c.probe.hurried = !a.granted || time.Since(asked) > time.Until(deadline)
		}
		return a.granted, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// ask returns the lease that was granted or, if no answer came, may have been.
func (b *Breaker) ask(lease string) (p *probe, granted bool) {
	c := b.client
	ctx, cancel := context.WithTimeout(c.sending, longestWait)
	defer cancel()
	sent, began := c.now(), time.Now()
	permit, err := c.link.Ask(ctx, b.name, protocol.PermitRequest{Instance: c.instance, Lease: lease})
	if err != nil {
		c.link.CutOff(fmt.Errorf("asking to probe %s: %w", b.name, err))
		p = &probe{fleetLease: lease}
		b.update(func(now int64) {
			p.generation = b.core.Generation()
			b.feed(core.Answer{}, now)
		})
		return p, false
	}
	if b.apply(core.Answer{Permit: &permit, Sent: sent}); !permit.Probe {
		return nil, false
	}
	return &probe{fleetLease: lease, generation: permit.View.Generation, waitLeft: longestWait - time.Since(began)}, true
}

// watchProbe fails a probe that runs past the gate's limit. Probes are few, so each can have a timer.
func (b *Breaker) watchProbe(p *probe, g *gate) {
	if limit := g.Limit(); limit > 0 {
		p.hang = time.AfterFunc(state.Duration(limit), func() {
			b.settleProbe(p, g, state.Outcomes{Counts: state.Counts{Failures: 1}, Run: 1}, overrunKind(&g.Limits))
		})
	}
}

func (b *Breaker) settleProbe(p *probe, admitted *gate, o state.Outcomes, kind string) {
	if !p.settled.CompareAndSwap(false, true) {
		return
	}
	b.update(func(now int64) {
		b.feedOutcomes(core.Outcomes{Outcomes: o, Kind: kind, Ticket: admitted.Ticket, Lease: p.localLease, Leased: p.fleetLease != ""}, now)
	})
	b.touch()
	b.reportProbe(p, o, kind)
}

// reportProbe sends a probe's result at once. It waits briefly for the reply,
// so that the caller's next call meets the state that the result led to.
func (b *Breaker) reportProbe(p *probe, o state.Outcomes, kind string) {
	if p.fleetLease == "" {
		return
	}
	c, entry := b.client, wire.Entry{Name: b.name, Lease: p.fleetLease, Generation: p.generation}
	entry.SetOutcomes(o)
	entry.Kinds.Add(kind, o.Failures)
	// The lease makes a resend count once, so the sequence number is not used.
	report := wire.Report{Sequence: 1, At: c.link.StoreTime(c.now()), Entries: []wire.Entry{entry}}
	delivered := make(chan struct{})
	if c.spawn(func() {
		defer close(delivered)
		_ = c.deliver(report, []*Breaker{b}) // the lease runs out if the result is lost
	}) {
		select {
		case <-delivered:
		case <-time.After(p.waitLeft):
		}
	}
}
