package api

import (
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

// askTooOld is how far past the pace a report's oldest count shows that the report was held up: a
// client may keep refusals for a second, and waits a quarter of one for an answer.
const askTooOld = 1250 * time.Millisecond

func (a *API) report(w http.ResponseWriter, r *http.Request) error {
	report, err := readReport(r)
	if err != nil {
		return err
	}
	olderThan := func(age time.Duration) bool { return report.At > 0 && a.Store.Now()-report.At > age.Milliseconds() }
	reports, late, heldUp := report.Entries.good, olderThan(wire.LateAfter), olderThan(a.Reports.Pace()+askTooOld)
	for i := range reports {
		prepare(&reports[i], &report.Report, late, heldUp)
	}
	var last *store.Departure
	if report.Leaving {
		last = &store.Departure{Client: report.Client, Stream: report.Stream, Exited: true}
	}
	results, err := a.Reports.Submit(r.Context(), reports, last)
	if err != nil {
		return err
	}
	if last != nil {
		_ = a.Store.Announce(r.Context(), *last) // the end of its stream says so again
	}
	receipt := wire.Receipt{Now: a.Store.Now(), Protocol: wire.Protocol, Pace: a.Reports.Pace().Milliseconds(), Late: late, Rejected: report.Entries.rejected}
	unavailable := 0
	for i, result := range results {
		entry := &reports[i]
		if result.Err != nil {
			receipt.Rejected = append(receipt.Rejected, wire.Rejection{Name: entry.Name, Detail: result.Err.Error()})
			if !errors.Is(result.Err, store.ErrFull) {
				unavailable++
			}
			if unavailable == len(results) {
				return result.Err
			}
			continue
		}
		if result.View.Version != entry.Version || result.View.Generation != entry.Generation {
			receipt.Views = append(receipt.Views, a.Store.Resolve(*result.View))
		}
		if result.Grant != nil {
			receipt.Grants = append(receipt.Grants, *result.Grant)
		}
	}
	return reply(w, receipt)
}

// prepare gives an entry its sender, and leaves only what may be counted.
func prepare(r *state.Report, from *wire.Report, late, heldUp bool) {
	if r.Policy != nil {
		*r.Policy = r.Policy.Declaration()
	}
	// The client of a report that was held up, as by a failover, has since been giving itself permits.
	// The service's would come on top of those, unless the entry says how many they are.
	if heldUp && r.OwnPerSecond == 0 {
		r.Wants = nil
	}
	if late { // it loses its counts, and keeps what holds now
		r.Entry = state.Entry{
			Name: r.Name, Generation: r.Generation, Version: r.Version, Policy: r.Policy, Idle: r.Idle, Running: r.Running, Stuck: r.Stuck,
			JustStarted: r.JustStarted, LocallyOpen: r.LocallyOpen, Wants: r.Wants, OwnPerSecond: r.OwnPerSecond,
		}
	}
	if r.Instance = from.Instance; r.Permit == "" { // the permits route knew its caller only by the instance
		r.Client, r.Stream, r.Sequence = from.Client, from.Stream, from.Sequence
	}
	maps.DeleteFunc(r.Refusals, func(reason state.Reason, calls int64) bool {
		return calls == 0 || !slices.Contains(state.Reasons[:], reason)
	})
	r.Kinds = r.Kinds.Within(r.Failures + r.Late.Failures + r.Shadowed.Failures)
}
