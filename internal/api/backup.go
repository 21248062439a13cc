package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/breakerd/breakerd/internal/backup"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

func (a *API) export(w http.ResponseWriter, r *http.Request) error {
	if err := a.Store.Refresh(r.Context()); err != nil {
		return err
	}
	exported, err := backup.Export(r.Context(), a.Store, scopeOf(r))
	if err != nil {
		return err
	}
	return reply(w, exported)
}

func (a *API) importBackup(w http.ResponseWriter, r *http.Request) error {
	data, err := readBody(r)
	if err != nil {
		return err
	}
	file, err := backup.Parse(data)
	if err != nil {
		return badInput(fmt.Errorf("nothing was imported: %w", err))
	}
	query := r.URL.Query()
	by := protocol.Attribution{Actor: query.Get("actor")}
	dryRun, dryErr := querySwitch(r, "dry_run")
	onConflict, conflictErr := keyword("on_conflict", cmp.Or(query.Get("on_conflict"), "refuse"), "refuse", "keep", "replace")
	if err := cmp.Or(dryErr, conflictErr, refuseIfMatch(r), badInput(by.Check()), checkBackupScope(r, file), a.Store.Refresh(r.Context())); err != nil {
		return err
	}
	importer := noteOf(r, by, "")
	if importer.Token != "" && importer.Token != importer.Actor {
		importer.Actor += ", token " + importer.Token
	}
	plan, err := backup.Compare(r.Context(), a.Store, file, backup.Options{By: importer.Actor, Replace: onConflict == "replace", Scope: scopeOf(r)})
	if err != nil {
		return err
	}
	conflict := slices.IndexFunc(plan.Items, func(item protocol.ImportItem) bool { return item.Action == protocol.ImportConflict })
	if !dryRun && conflict >= 0 && onConflict == "refuse" {
		item := plan.Items[conflict]
		return problem(http.StatusConflict, fmt.Sprintf("nothing was imported: %s has another %s in the store (%s); dry_run lists all such, and on_conflict takes keep or replace",
			item.Name, item.Kind, item.InStore))
	}
	if !dryRun {
		if err := a.carryOut(r, plan); err != nil {
			return err
		}
	}
	return reply(w, protocol.ImportResult{DryRun: dryRun, Items: plan.Items})
}

func checkBackupScope(r *http.Request, file *protocol.Backup) (err error) {
	for _, o := range file.Standing {
		err = cmp.Or(err, checkScope(r, o.Match))
	}
	for _, b := range file.Breakers {
		err = cmp.Or(err, checkScope(r, state.Pattern(b.Name)))
	}
	return err
}

func (a *API) carryOut(r *http.Request, plan *backup.Plan) error {
	var err error
	if len(plan.Standings) > 0 {
		if err = a.Store.ImportStandings(r.Context(), plan.Standings); err != nil && !errors.Is(err, store.ErrNotSaved) {
			return maybeMade(err)
		}
		for i := range plan.Standings {
			a.announce(&plan.Standings[i])
		}
	}
	if err = cmp.Or(a.Store.Import(r.Context(), plan.Breakers), err); err != nil && !errors.Is(err, store.ErrNotSaved) {
		return fmt.Errorf("%w; part of the file may have been imported, and it is safe to repeat the import", err)
	}
	return err
}
