package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/breakerd/breakerd/internal/ingest"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

func caller(instance string, policy *state.Patch) state.Caller {
	if policy == nil {
		return state.Caller{Instance: instance}
	}
	return state.Caller{Instance: instance, Declares: new(policy.Set.Shared())}
}

func (a *API) permit(w http.ResponseWriter, r *http.Request) error {
	name, err := breakerName(r)
	if err != nil {
		return err
	}
	request, err := decode[protocol.PermitRequest](r, optional)
	if err = cmp.Or(err, badInput(request.Check())); err != nil {
		return err
	}
	id, batches := cmp.Or(request.Lease, store.NewID()), request.Lease != ""
	decision, view, err := a.Store.Permit(r.Context(), name, caller(request.Instance, request.Policy), id, batches)
	if err != nil {
		return err
	}
	permit := protocol.Permit{Allowed: decision.Allowed, Probe: decision.Probe, Reason: decision.Reason, RetryAfter: decision.RetryAfter}
	if decision.Allowed {
		permit.Permit = protocol.Ticket{Generation: view.Generation, ID: id, Instance: request.Instance}.String()
	}
	if batches {
		permit.View = &view
	}
	return reply(w, permit)
}

func (a *API) outcome(w http.ResponseWriter, r *http.Request) error {
	name, err := breakerName(r)
	if err != nil {
		return err
	}
	outcome, err := decode[protocol.Outcome](r, required)
	if err != nil {
		return err
	}
	report, err := reportOf(outcome)
	if err != nil {
		return badInput(err)
	}
	b, err := a.Store.Outcome(r.Context(), name, report)
	if err != nil {
		return err
	}
	return reply(w, a.describe(b))
}

func reportOf(o protocol.Outcome) (report store.Report, err error) {
	kind, err := keyword("outcome", o.Outcome, "success", "failure", "ignored")
	if err = cmp.Or(err, state.CheckInstance(o.Instance)); err != nil {
		return report, err
	}
	if min(o.Duration, o.RetryAfter) < 0 || max(o.Duration, o.RetryAfter) > protocol.MaxMillis {
		return report, fmt.Errorf("duration_ms and retry_after_ms take 0 to %d", protocol.MaxMillis)
	}
	report.Instance, report.Took = o.Instance, int64(o.Duration)
	switch kind {
	case "success":
		if report.Successes = 1; o.Duration > 0 {
			report.Latency = state.Latency{state.LatencyBucket(time.Duration(o.Duration * float64(time.Millisecond))): 1}
		}
	case "failure":
		report.Failures, report.Run, report.RetryAfter = 1, 1, int64(math.Ceil(o.RetryAfter))
	default:
		report.Ignored = 1
	}
	if o.Permit != "" {
		var ticket protocol.Ticket
		ticket, err = protocol.ParseTicket(o.Permit)
		report.Generation, report.Permit, report.Instance = ticket.Generation, ticket.ID, cmp.Or(o.Instance, ticket.Instance)
	}
	return report, err
}

func (a *API) report(w http.ResponseWriter, r *http.Request) error {
	report, err := decode[protocol.Report](r, required)
	if err = cmp.Or(err, badInput(report.Check())); err != nil {
		return err
	}
	late := report.At > 0 && a.Store.Now()-report.At > protocol.LateAfter.Milliseconds()
	entries := make([]ingest.Entry, len(report.Entries))
	for i, e := range report.Entries {
		counted := state.Report{Caller: caller(report.Instance, e.Policy), Generation: e.Generation}
		entries[i] = ingest.Entry{Name: e.Name, Report: store.Report{Report: counted, Client: report.Client, Sequence: report.Sequence}}
		if !late {
			entries[i].Report.Outcomes, entries[i].Report.Permit, entries[i].Report.Latency = e.Outcomes(), e.Lease, e.Latency
		}
	}
	if err := a.Reports.Submit(r.Context(), entries); err != nil {
		return err
	}
	receipt := protocol.Receipt{Now: a.Store.Now(), Pace: a.Reports.Pace().Milliseconds(), Late: late}
	unavailable := 0
	for i, entry := range entries {
		if sent := report.Entries[i]; entry.Err != nil {
			receipt.Rejected = append(receipt.Rejected, protocol.Rejection{Name: entry.Name, Detail: entry.Err.Error()})
		} else if entry.View.Version != sent.Version || entry.View.Generation != sent.Generation {
			receipt.Views = append(receipt.Views, entry.View)
		}
		if entry.Err != nil && !errors.Is(entry.Err, store.ErrFull) {
			if unavailable++; unavailable == len(entries) {
				return entry.Err
			}
		}
	}
	return reply(w, receipt)
}
