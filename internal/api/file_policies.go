package api

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

func (a *API) filePolicies(w http.ResponseWriter, r *http.Request) error {
	if err := a.Store.Refresh(r.Context()); err != nil {
		return err
	}
	p := a.Store.Publication()
	out := protocol.FilePolicies{Policies: state.FilePolicies{}, PublishedBy: p.By, Differs: p.Differs, Abandoned: p.Abandoned, Warning: policyWarning(p)}
	if p.At > 0 {
		out.PublishedAt = state.Time(p.At)
	}
	for pattern, policy := range a.Store.Policies() {
		if scopeOf(r).Overlap(pattern) {
			out.Policies[pattern] = policy
		}
	}
	return reply(w, out)
}

func (a *API) removeFilePolicies(w http.ResponseWriter, r *http.Request) error {
	if err := refuseIfMatch(r); err != nil {
		return err
	} else if err := a.Store.RemovePolicies(r.Context()); err != nil {
		return err
	}
	a.Log.Warn("the policies of a config file that no replica has were removed", slog.String("token_name", tokenOf(r).Name))
	return a.filePolicies(w, r)
}

func policyWarning(p store.Publication) string {
	source := "another replica"
	if p.By != "" {
		source = fmt.Sprintf("%s at %s", p.By, protocol.Dated(state.Time(p.At)))
	}
	switch {
	case p.Differs:
		return "the policies in force were published by " + source + ", and this replica's config file has others; give every replica the same file, and reload"
	case p.Abandoned:
		return "the policies in force were published by " + source + ", from a config file that no running replica has; " +
			"start the replicas with --config, or run `breakerd file-policies --clear`"
	}
	return ""
}
