package client

import "sync/atomic"

// bulkhead counts the calls in flight.
type bulkhead struct {
	inFlight atomic.Int64
	// freed is set while somebody waits for a slot, and is closed when one is given back.
	freed atomic.Pointer[chan struct{}]
}

// take never overshoots, so a refused call cannot cause another's refusal.
func (b *bulkhead) take(limit int64) bool {
	for n := b.inFlight.Load(); n < limit; n = b.inFlight.Load() {
		if b.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (b *bulkhead) giveBack() {
	b.inFlight.Add(-1)
	if freed := b.freed.Load(); freed != nil && b.freed.CompareAndSwap(freed, nil) {
		close(*freed)
	}
}

// whenFree returns nil if a slot is free, and otherwise a channel that is closed when one may be.
func (b *bulkhead) whenFree(limit int64) <-chan struct{} {
	for limit > 0 && b.inFlight.Load() >= limit {
		b.freed.CompareAndSwap(nil, new(make(chan struct{})))
		if freed := b.freed.Load(); freed != nil && b.inFlight.Load() >= limit {
			return *freed
		}
	}
	return nil
}
