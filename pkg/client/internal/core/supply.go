package core

import (
	"math"
	"math/rand/v2"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

// supply makes permits when no service does.
type supply interface {
	// readyAt returns when a call of this cost can be admitted, which is now at the earliest.
	readyAt(now, cost int64) int64
	take(now, cost int64)
	learn(now, successes, failures int64)
}

const (
	// savedSeconds is how many seconds' worth of permits may be saved up. A second can hold that much more than the rate.
	savedSeconds = 0.1
	// risePerSuccess is what each success adds to the permits a second.
	risePerSuccess = 0.5
)

// ownPermits are those of a disconnected process.
type ownPermits struct {
	bounds    state.OwnRate
	perSecond float64
	// balance is as of countedAt. A costly call takes it below 0.
	balance   float64
	countedAt int64
}

// makeOwn has the process make its own permits within these bounds. It starts in debt by
// chance, so that a fleet which is disconnected at one moment does not call at one moment.
func (p *permits) makeOwn(now int64, bounds state.OwnRate) {
	if own, ok := p.own.(*ownPermits); !ok || own.bounds != bounds {
		p.own, p.reviewDue = &ownPermits{bounds: bounds, perSecond: bounds.PerSecond, balance: -rand.Float64(), countedAt: now}, true
	}
}

func (o *ownPermits) refill(now int64) {
	o.balance = min(o.balance+o.perSecond*float64(now-o.countedAt)/1000, o.perSecond*savedSeconds)
	o.countedAt = now
}

func (o *ownPermits) readyAt(now, _ int64) int64 {
	if o.refill(now); o.balance > 0 {
		return now
	}
	return now + 1 + int64(min(-o.balance/o.perSecond*1000, wire.MaxMillis))
}

func (o *ownPermits) take(_, cost int64) { o.balance -= float64(cost) }

func (o *ownPermits) learn(now, successes, failures int64) {
	o.refill(now)
	if o.perSecond += risePerSuccess * float64(successes); o.bounds.MaxPerSecond > 0 {
		o.perSecond = min(o.perSecond, o.bounds.MaxPerSecond)
	}
	o.perSecond = max(o.bounds.PerSecond, math.Ldexp(o.perSecond, -int(failures)))
}

// wholeLimit is a rate_limit that one process has to itself. It admits all that any sliding period has room for.
type wholeLimit struct {
	limit state.Rate
	// spent is what the present period holds, oldest first, and total is its sum.
	spent []batch
	total int64
}

func (w *wholeLimit) readyAt(now, cost int64) int64 {
	for ; len(w.spent) > 0 && w.spent[0].expires <= now; w.spent = w.spent[1:] {
		w.total -= w.spent[0].count
	}
	ready := now
	for i, excess := 0, w.total+cost-w.limit.Permits(); excess > 0 && i < len(w.spent); i++ {
		ready, excess = w.spent[i].expires, excess-w.spent[i].count
	}
	return ready
}

func (w *wholeLimit) take(now, cost int64) {
	w.spent, w.total = append(w.spent, batch{count: cost, expires: now + w.limit.Period()}), w.total+cost
}

func (*wholeLimit) learn(_, _, _ int64) {}
