package link

import (
	"context"
	"errors"
	"net/http"
	"time"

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
	receipt, err := wire.Call[wire.Receipt](ctx, s.Endpoint, http.MethodPost, "/v1/reports", wire.JSON(report))
	if err != nil {
		l.moveOnFrom(s)
		return wire.Receipt{}, err
	}
	l.syncClock(receipt.Now)
	return receipt, nil
}
