package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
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
	report, err := decodeTolerantly[wire.Report](r)
	if err = cmp.Or(err, badInput(report.Check())); err != nil {
		return err
	}
	for i := range report.Entries {
		if e := &report.Entries[i]; e.Fault == nil {
			e.Fault = checkScope(r, state.Pattern(e.Name))
		}
	}
	late := report.At > 0 && a.Store.Now()-report.At > wire.LateAfter.Milliseconds()
	if report.At > 0 && a.Store.Now()-report.At > (a.Reports.Pace()+askTooOld).Milliseconds() {
		dropOldAsks(&report)
	}
	var last *store.Departure
	if report.Leaving {
		last = &store.Departure{Client: report.Client, Stream: report.Stream, Exited: true}
	}
	results, err := a.Reports.Submit(r.Context(), reportsOf(&report, late), last)
	if err != nil {
		return err
	}
	if last != nil {
		_ = a.Store.Announce(r.Context(), *last) // the end of its stream says so again
	}
	receipt := wire.Receipt{Now: a.Store.Now(), Protocol: wire.Protocol, Pace: a.Reports.Pace().Milliseconds(), Late: late}
	unavailable := 0
	for i, entry := range report.Entries {
		if entry.Fault != nil {
			detail := fmt.Sprintf("breakers[%d]: %.300s", i, explainJSON(entry.Fault, reflect.TypeFor[state.Entry]()))
			receipt.Rejected = append(receipt.Rejected, wire.Rejection{Name: fmt.Sprintf("%.*s", state.MaxNameLength, entry.Name), Detail: detail})
			continue
		}
		result := results[0]
		if results = results[1:]; result.Err != nil {
			receipt.Rejected = append(receipt.Rejected, wire.Rejection{Name: entry.Name, Detail: result.Err.Error()})
			if !errors.Is(result.Err, store.ErrFull) {
				unavailable++
			}
			if unavailable == len(report.Entries) {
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

// dropOldAsks is for a report that was held up, as by a failover. Its client has since been giving itself
// permits, and the service's would come on top of those, unless the entry says how many they are.
func dropOldAsks(report *wire.Report) {
	for i := range report.Entries {
		if e := &report.Entries[i]; e.OwnPerSecond == 0 {
			e.Wants = nil
		}
	}
}

// reportsOf returns a report for each good entry. Late ones lose their counts, and keep what holds now.
func reportsOf(report *wire.Report, late bool) []state.Report {
	reports := make([]state.Report, 0, len(report.Entries))
	for _, e := range report.Entries {
		if e.Fault != nil {
			continue
		}
		r := state.Report{Entry: e.Entry, Caller: state.Caller{Instance: report.Instance, Client: report.Client, Stream: report.Stream}, Sequence: report.Sequence}
		if late {
			r.Entry = state.Entry{
				Name: e.Name, Generation: e.Generation, Idle: e.Idle, Running: e.Running, Stuck: e.Stuck, JustStarted: e.JustStarted,
				LocallyOpen: e.LocallyOpen, Wants: e.Wants, OwnPerSecond: e.OwnPerSecond,
			}
		}
		if e.Policy != nil {
			r.Policy = new(e.Policy.Declaration())
		}
		if r.Permit != "" { // the permits route knew its caller only by the instance
			r.Client, r.Stream, r.Sequence = "", 0, 0
		}
		maps.DeleteFunc(r.Refusals, func(reason state.Reason, calls int64) bool {
			return calls == 0 || !slices.Contains(state.Reasons[:], reason)
		})
		r.Kinds = r.Kinds.Within(r.Failures + r.Late.Failures + r.Shadowed.Failures)
		reports = append(reports, r)
	}
	return reports
}
