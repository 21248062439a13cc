package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// probe is what a probing call holds. It has both leases when the request for
// the fleet's went unanswered: the service may have granted it all the same,
// and must hear the result or the slot would stay taken.
type probe struct {
	fleetLease, localLease string
	// generation makes the result stale if the lease has ended with it.
	generation string
	// patience is what is left of the time that the call may wait on the service.
	patience time.Duration
	// hurried is set if that wait took so much of the caller's time that missing its deadline proves nothing.
	hurried bool
}

// probeLocally reports false if the gate has changed meanwhile.
func (c *call) probeLocally() bool {
	b, g, lease := c.breaker, c.gate, ""
	b.update(func() {
		if b.refresh(); b.gate.Load() == g {
			lease = newID()
			b.local.Grant(b.localStep(), lease, "")
		}
	})
	if lease == "" {
		return false
	}
	if c.probe == nil {
		c.probe = &probe{}
	}
	c.probe.localLease = lease
	return true
}

// probeForFleet asks the service for a lease. One goroutine does so at a time.
func (c *call) probeForFleet() (granted bool, err error) {
	b, ctx, mine := c.breaker, c.ctx, false
	b.update(func() {
		mine = !b.asking
		b.asking = true
	})
	if !mine {
		return false, nil
	}
	type answer struct {
		probe   *probe
		granted bool
	}
	// The request outlives an impatient caller, or short deadlines could hide a dead service.
	answers, asked := make(chan answer), time.Now()
	started := b.client.spawn(func() {
		p, granted := b.ask()
		select {
		case answers <- answer{p, granted}:
		case <-ctx.Done():
			if p != nil {
				p.patience = 0
				b.reportProbe(p, state.Outcomes{Counts: state.Counts{Ignored: 1}})
			}
		}
	})
	if !started {
		b.update(func() { b.asking, b.alone = false, true })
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
func (b *Breaker) ask() (p *probe, granted bool) {
	c, lease := b.client, newID()
	ctx, cancel := context.WithTimeout(c.sending, remotePatience)
	defer cancel()
	body := protocol.JSON(protocol.PermitRequest{Instance: c.instance, Lease: lease})
	sent := c.elapsed()
	var permit protocol.Permit
	var err error
	for range c.servers.all {
		if permit, err = post[protocol.Permit](ctx, &c.servers, "/v1/breakers/"+b.name+"/permits", body); err == nil || ctx.Err() != nil {
			break
		}
	}
	if err == nil && permit.View == nil {
		err = errors.New("the reply has no view")
	}
	if err != nil {
		c.cutOff(fmt.Errorf("asking to probe %s: %w", b.name, err))
		p = &probe{fleetLease: lease}
		b.update(func() { b.asking, b.alone, p.generation = false, true, b.view.Generation })
		return p, false
	}
	b.update(func() {
		b.asking = false
		b.offer(heldView{*permit.View, c.elapsed()}, sent)
		// A newer view than the refusal's may already show a free slot.
		if !permit.Probe && b.view.Version == permit.View.Version {
			b.askAfter = c.now() + permit.RetryAfter
		}
	})
	if !permit.Probe {
		return nil, false
	}
	return &probe{fleetLease: lease, generation: permit.View.Generation, patience: remotePatience - (c.elapsed() - sent)}, true
}

// reportProbe sends a probe's result at once. It waits briefly for the reply,
// so that the caller's next call meets the state that the result led to.
func (b *Breaker) reportProbe(p *probe, o state.Outcomes) {
	if p.fleetLease == "" {
		return
	}
	c, entry := b.client, protocol.Entry{Name: b.name, Lease: p.fleetLease, Generation: p.generation}
	entry.SetOutcomes(o)
	report := protocol.Report{Instance: c.instance, Client: c.reporter.id, Sequence: 1, At: c.storeTime(c.now()), Entries: []protocol.Entry{entry}}
	delivered := make(chan struct{})
	if c.spawn(func() {
		defer close(delivered)
		c.deliver(report, []*Breaker{b})
	}) {
		select {
		case <-delivered:
		case <-time.After(p.patience):
		}
	}
}
