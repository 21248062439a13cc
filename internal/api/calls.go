package api

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/wire"
)

func (a *API) permit(w http.ResponseWriter, r *http.Request) error {
	name, err := breakerName(r)
	if err != nil {
		return err
	}
	request, err := decode[protocol.PermitRequest](r, optional)
	if err = cmp.Or(err, badInput(request.Check())); err != nil {
		return err
	}
	ask := state.PermitRequest{Breaker: name, Instance: request.Instance, Cost: 1, ID: cmp.Or(request.Lease, store.NewID()), SelfCounting: request.Lease != ""}
	if request.Policy != nil {
		ask.Policy = new(request.Policy.Set.Declaration())
	}
	if request.Cost != nil {
		ask.Cost = *request.Cost
	}
	ask.Priority, err = state.ParsePriority(request.Priority)
	if err = cmp.Or(err, state.CheckCost(ask.Cost, 0)); err != nil {
		return badInput(err)
	}
	decision, view, err := a.Store.Permit(r.Context(), ask)
	if errors.Is(err, store.ErrCost) {
		return badInput(err)
	} else if err != nil {
		return err
	}
	id := ask.ID
	permit := protocol.Permit{Allowed: decision.Allowed, Probe: decision.Probe, Reason: decision.Reason, RetryAfter: decision.RetryAfter}
	if decision.Serial > 0 && !ask.SelfCounting {
		id = protocol.NumberedID(decision.Serial, id)
	}
	if decision.Allowed {
		permit.Permit = protocol.Ticket{Generation: view.Generation, ID: id, Instance: request.Instance}.String()
	}
	if ask.SelfCounting {
		permit.View = new(a.Store.Resolve(view))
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
	report, err := reportOf(name, outcome)
	if err != nil {
		return badInput(err)
	}
	b, err := a.Store.Outcome(r.Context(), report)
	if err != nil {
		return err
	}
	return reply(w, a.describe(b))
}

func reportOf(name string, o protocol.Outcome) (report state.Report, err error) {
	kind, err := keyword("outcome", o.Outcome, "success", "failure", "ignored")
	if err = cmp.Or(err, state.CheckInstance(o.Instance)); err != nil {
		return report, err
	}
	if min(o.Duration, o.RetryAfter) < 0 || max(o.Duration, o.RetryAfter) > wire.MaxMillis {
		return report, fmt.Errorf("duration_ms and retry_after_ms take 0 to %d", wire.MaxMillis)
	}
	report.Name, report.Instance, report.Took = name, o.Instance, int64(o.Duration)
	switch kind {
	case "success":
		if report.Successes = 1; o.Duration > 0 {
			report.Latency = state.Latency{state.LatencyBucket(time.Duration(o.Duration * float64(time.Millisecond))): 1}
		}
	case "failure":
		report.Failures, report.Run, report.RetryAfter = 1, 1, int64(math.Ceil(o.RetryAfter))
		report.Kinds.Add(o.Kind, 1)
	default:
		report.Ignored = 1
	}
	if o.Permit != "" {
		var ticket protocol.Ticket
		ticket, err = protocol.ParseTicket(o.Permit)
		report.Generation, report.Permit, report.Instance = ticket.Generation, ticket.ID, cmp.Or(o.Instance, ticket.Instance)
		report.Serial = ticket.Serial()
	}
	return report, err
}
