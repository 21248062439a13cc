package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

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
	var last *store.Departure
	if report.Leaving && report.Stream > 0 {
		last = &store.Departure{Client: report.Client, Stream: report.Stream, Exited: true}
	}
	results, err := a.Reports.Submit(r.Context(), reportsOf(&report, late), last)
	if err != nil {
		return err
	}
	if last != nil {
		_ = a.Store.Announce(r.Context(), *last) // the end of its stream says so again
	}
	receipt := wire.Receipt{Now: a.Store.Now(), Level: wire.Protocol, Pace: a.Reports.Pace().Milliseconds(), Late: late}
	unavailable := 0
	for i, entry := range report.Entries {
		switch result := results[entry.Name]; {
		case entry.Fault != nil:
			detail := fmt.Sprintf("breakers[%d]: %.300s", i, explainJSON(entry.Fault, reflect.TypeFor[wire.Entry]()))
			receipt.Rejected = append(receipt.Rejected, wire.Rejection{Name: fmt.Sprintf("%.*s", state.MaxNameLength, entry.Name), Detail: detail})
		case result.Err != nil:
			receipt.Rejected = append(receipt.Rejected, wire.Rejection{Name: entry.Name, Detail: result.Err.Error()})
			if !errors.Is(result.Err, store.ErrFull) {
				unavailable++
			}
			if unavailable == len(report.Entries) {
				return result.Err
			}
		case result.View.Version != entry.Version || result.View.Generation != entry.Generation:
			receipt.Views = append(receipt.Views, result.View)
		}
	}
	return reply(w, receipt)
}

// reportsOf returns a report for each good entry. Late ones keep only who sent them.
func reportsOf(report *wire.Report, late bool) []state.Report {
	reports := make([]state.Report, 0, len(report.Entries))
	for _, e := range report.Entries {
		if e.Fault != nil {
			continue
		}
		r := state.Report{
			Breaker: e.Name, Caller: state.Caller{Instance: report.Instance, Client: report.Client, Stream: report.Stream},
			Sequence: report.Sequence, Generation: e.Generation,
		}
		if e.Policy != nil {
			r.Declares = new(e.Policy.Declaration())
		}
		if e.Idle {
			r.Presence = state.Idle
		}
		if !late {
			r.Outcomes, r.Permit, r.Latency = e.Outcomes(), e.Lease, e.Latency
			r.Young, r.CutOff, r.Trial, r.Overdue = e.Young, e.CutOff, e.Trial, e.Overdue
			r.Kinds, r.Shadowed = e.Kinds.Within(e.Failures+e.Shadowed.Failures), e.Shadowed
		}
		reports = append(reports, r)
	}
	return reports
}
