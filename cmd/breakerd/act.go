package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/wire"
)

// action is a change that a command makes to one breaker, or to all that match a pattern.
type action struct {
	protocol.Attribution
	create, yes bool
	ifMatch     string

	method, route string
	query         url.Values
	// verb asks for the action, as "Force open". endsOverride says that it ends or replaces a breaker's override.
	verb         string
	endsOverride bool
	// report says what happened to a breaker.
	report func(before, after *protocol.Breaker) string
}

func login() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return ""
}

func addAttributionFlags(cmd *cobra.Command, by *protocol.Attribution) {
	cmd.Flags().StringVar(&by.Reason, "reason", "", "why, for the history")
	cmd.Flags().StringVar(&by.Actor, "actor", login(), "who, for the history")
}

// checkAttribution finds a flag that lacks its text and has taken the next flag for it, which would then be lost.
func checkAttribution(by protocol.Attribution) error {
	if strings.HasPrefix(by.Reason, "--") || strings.HasPrefix(by.Actor, "--") {
		return errors.New("--reason and --actor each need a text, and one was followed by another flag")
	}
	return nil
}

func (a *action) addFlags(cmd *cobra.Command) {
	addAttributionFlags(cmd, &a.Attribution)
	addYesFlag(cmd, &a.yes)
	cmd.Flags().StringVar(&a.ifMatch, "if-match", "", "act only if the breaker still has this `etag`, from show -o json")
}

func (a *action) addCreateFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.create, "create", false, "create the breaker if no client has used it yet")
}

func isPattern(target string) bool { return strings.Contains(target, "*") }

func (a *action) targets(cmd *cobra.Command, service *apiclient.Service, target string) ([]protocol.Breaker, error) {
	if isPattern(target) {
		list, err := service.List(cmd.Context(), url.Values{"match": {target}})
		if err == nil && list.Unread > 0 {
			err = fmt.Errorf("%d of the breakers that match are on a shard of Redis that is not answering\nNothing was changed. Name the others one by one", list.Unread)
		} else if err == nil && len(list.Breakers) == 0 {
			err = fmt.Errorf("no breaker matches %q on %s\nNothing was changed. See `breakerd list`", target, service)
			if cmd.Flag("standing") != nil {
				err = fmt.Errorf("%w, or add --standing to cover names that appear later", err)
			}
		}
		return list.Breakers, err
	}
	b, err := service.Get(cmd.Context(), target)
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Status == http.StatusNotFound {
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

// othersOverride describes the override of somebody else's that the action would end, or returns "".
func (a *action) othersOverride(b *protocol.Breaker) string {
	if o := b.Override; a.endsOverride && o != nil && o.Standing == "" && o.Actor != a.Actor {
		return fmt.Sprintf("forced %s by %s: %s", o.State, o.Actor, o.Reason)
	}
	return ""
}

// ask has a person at a terminal confirm a change to several breakers, or to somebody else's override. It reports whether it asked.
func (a *action) ask(cmd *cobra.Command, service *apiclient.Service, targets []protocol.Breaker) (bool, error) {
	var others, rest []string
	for _, b := range targets {
		if override := a.othersOverride(&b); override != "" {
			others = append(others, b.Name+", now "+override)
		} else {
			rest = append(rest, b.Name)
		}
	}
	if a.yes || !atTerminal() || len(targets) == 1 && len(others) == 0 {
		return false, nil
	}
	return true, confirm(cmd, append(others, rest...), fmt.Sprintf("%s %s on %s?", a.verb, protocol.Plural(int64(len(targets)), "breaker"), service))
}

// sparesOtherTargets holds the failures that are particular to one breaker, or that leave the change in force.
var sparesOtherTargets = []int{http.StatusConflict, http.StatusNotFound, http.StatusPreconditionFailed, http.StatusInsufficientStorage}

// run tries every target, and fails if any one did.
func (a *action) run(cmd *cobra.Command, s *session, service *apiclient.Service, target string, body []byte) error {
	if err := checkAttribution(a.Attribution); err != nil {
		return err
	} else if cmd.Flag("if-match").Changed && (isPattern(target) || a.ifMatch == "") {
		return errors.New("--if-match takes the etag of one breaker, and no pattern")
	}
	targets, err := a.targets(cmd, service, target)
	if err != nil {
		return err
	}
	asked, err := a.ask(cmd, service, targets)
	if err != nil {
		return err
	}
	changed, failures := a.changeEach(cmd, s, service, targets, asked, body)
	switch out := cmd.OutOrStdout(); {
	case s.json() && isPattern(target):
		failures = append(failures, printJSON(out, protocol.List{Breakers: changed}))
	case len(changed) == 0:
	case s.json():
		failures = append(failures, printJSON(out, changed[0]))
	default:
		fmt.Fprintf(out, "Done for %d of %d on %s.\n", len(changed), len(targets), service)
	}
	const mostFailures = 20
	if len(failures) > mostFailures+1 {
		failures = append(failures[:mostFailures], fmt.Errorf("and %d more", len(targets)-len(changed)-mostFailures))
	}
	return errors.Join(failures...)
}

// changeEach changes only what a person was shown, if one was asked.
func (a *action) changeEach(cmd *cobra.Command, s *session, service *apiclient.Service, targets []protocol.Breaker, asked bool, body []byte) (changed []protocol.Breaker, failures []error) {
	query := url.Values{}
	if maps.Copy(query, a.query); a.create {
		query.Set("create", "true")
	}
	changed = []protocol.Breaker{}
	for _, before := range targets {
		tag := a.ifMatch
		if asked {
			tag = cmp.Or(tag, before.ETag)
		}
		path, _ := apiclient.Path(before.Name, a.route+"?"+query.Encode())
		after, err := apiclient.Do[protocol.Breaker](cmd.Context(), service.IfMatch(tag), a.method, path, body)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", before.Name, err))
			if problem, ok := errors.AsType[*wire.Problem](err); ok && slices.Contains(sparesOtherTargets, problem.Status) {
				continue
			}
			break
		}
		if changed = append(changed, after); !s.json() {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", after.Name, plain(a.report(&before, &after)))
		}
		if override := a.othersOverride(&before); override != "" && !asked {
			warn(cmd, "%s had been %s", before.Name, override)
		}
	}
	return changed, failures
}
