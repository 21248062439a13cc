package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
)

// action is a change that a command makes to one breaker, or to all that match a pattern.
type action struct {
	protocol.Attribution
	create bool

	method, route string
	query         url.Values
	// report says what happened to a breaker.
	report func(before, after *protocol.Breaker) string
}

func (a *action) addFlags(cmd *cobra.Command) {
	var login string
	if current, err := user.Current(); err == nil {
		login = current.Username
	}
	cmd.Flags().StringVar(&a.Reason, "reason", "", "why, for the history")
	cmd.Flags().StringVar(&a.Actor, "actor", login, "who, for the history")
}

func (a *action) addCreateFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.create, "create", false, "create the breaker if no client has used it yet")
}

func (a *action) targets(cmd *cobra.Command, service *apiclient.Service, target string) ([]protocol.Breaker, error) {
	if strings.Contains(target, "*") {
		breakers, err := service.List(cmd.Context(), url.Values{"match": {target}})
		if err == nil && len(breakers) == 0 {
			err = fmt.Errorf("no breaker matches %q on %s\nNothing was changed. See `breakerd list`", target, service)
		}
		return breakers, err
	}
	b, err := service.Get(cmd.Context(), target)
	if problem, ok := errors.AsType[*protocol.Problem](err); ok && problem.Status == http.StatusNotFound {
		if a.create {
			return []protocol.Breaker{{Name: target}}, nil
		}
		err = fmt.Errorf("%w\nNothing was changed. See `breakerd list`", err)
		if cmd.Flag("create") != nil {
			err = fmt.Errorf("%w, or add --create if the name is right", err)
		}
	}
	return []protocol.Breaker{b}, err
}

// sparesOtherTargets holds the failures that are particular to one breaker, or that leave the change in force.
var sparesOtherTargets = []int{http.StatusConflict, http.StatusNotFound, http.StatusInsufficientStorage}

// run tries every target, and fails if any one did.
func (a *action) run(cmd *cobra.Command, s *session, service *apiclient.Service, target string, body []byte) error {
	// A flag that lacks its text takes the next flag for it, which would then be lost.
	if strings.HasPrefix(a.Reason, "--") || strings.HasPrefix(a.Actor, "--") {
		return errors.New("--reason and --actor each need a text, and one was followed by another flag")
	}
	targets, err := a.targets(cmd, service, target)
	if err != nil {
		return err
	}
	query := url.Values{"create": {strconv.FormatBool(a.create)}}
	maps.Copy(query, a.query)
	out, changed := cmd.OutOrStdout(), []protocol.Breaker{}
	var failures []error
	for _, before := range targets {
		path, _ := apiclient.Path(before.Name, a.route+"?"+query.Encode())
		after, err := apiclient.Do[protocol.Breaker](cmd.Context(), service, a.method, path, body)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", before.Name, err))
			if problem, ok := errors.AsType[*protocol.Problem](err); ok && slices.Contains(sparesOtherTargets, problem.Status) {
				continue
			}
			break
		}
		if changed = append(changed, after); !s.json() {
			fmt.Fprintf(out, "%s: %s\n", after.Name, plain(a.report(&before, &after)))
		}
	}
	switch {
	case s.json() && strings.Contains(target, "*"):
		failures = append(failures, printJSON(out, protocol.List{Breakers: changed}))
	case len(changed) == 0:
	case s.json():
		failures = append(failures, printJSON(out, changed[0]))
	default:
		fmt.Fprintf(out, "Done for %d of %d on %s.\n", len(changed), len(targets), service)
	}
	return errors.Join(failures...)
}
