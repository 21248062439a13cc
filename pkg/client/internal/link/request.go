package link

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	attemptTimeout = 2 * time.Second
	// resendFor leaves time for one attempt on a frozen replica and one on the next.
	resendFor = attemptTimeout + 500*time.Millisecond
)

// Report sends a report until it is taken or too old, and says when the last attempt began.
// Once closing has ended, it no longer pauses between attempts.
func (l *Link) Report(ctx, closing context.Context, report wire.Report) (receipt wire.Receipt, sent int64, err error) {
	began := time.Now()
	for attempt := 1; ; attempt++ {
		sent = l.Now()
		receipt, err = l.tryReport(ctx, report)
		if status := statusOf(err); err == nil || status > 0 && status < http.StatusInternalServerError || time.Since(began) > resendFor {
			return receipt, sent, err
		}
		// Pause only once every replica has had its turn.
		round := attempt / len(l.Servers)
		if attempt%len(l.Servers) == 0 && !Sleep(closing, time.Duration(round)*wire.MinPace) && round > 1 {
			return receipt, sent, err
		}
	}
}

// statusOf returns the status with which the service refused a request, or 0.
func statusOf(err error) int {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Status
	}
	return 0
}

func (l *Link) tryReport(ctx context.Context, report wire.Report) (wire.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	s := l.pick()
	report.Stream = l.stream.Load()
	post := func(level int) (wire.Receipt, error) {
		readable := report.AtLevel(level)
		if len(readable.Entries) == 0 && !readable.Leaving {
			return wire.Receipt{Level: level}, nil
		}
		receipt, err := wire.Call[wire.Receipt](ctx, s.Endpoint, http.MethodPost, "/v1/reports", wire.JSON(readable))
		if err == nil {
			s.level.Store(int64(max(1, receipt.Level)))
			l.syncClock(receipt.Now)
		}
		return receipt, err
	}
	level := int(s.level.Load())
	receipt, err := post(level)
	// One address may lead to replicas of two releases. The older refuses the report whole, so nothing counts twice.
	if level >= wire.Protocol && statusOf(err) == http.StatusBadRequest {
		receipt, err = post(1)
	}
	if err != nil {
		l.moveOnFrom(s)
	}
	return receipt, err
}

// Ask requests a probe of each replica in turn, until one answers or the context ends.
func (l *Link) Ask(ctx context.Context, breaker string, request protocol.PermitRequest) (permit protocol.Permit, err error) {
	for range l.Servers {
		s := l.pick()
		permit, err = wire.Call[protocol.Permit](ctx, s.Endpoint, http.MethodPost, "/v1/breakers/"+breaker+"/permits", wire.JSON(request))
		if err == nil {
			break
		}
		if l.moveOnFrom(s); ctx.Err() != nil {
			break
		}
	}
	if err == nil && permit.View == nil {
		err = errors.New("the reply has no view")
	}
	return permit, err
}
