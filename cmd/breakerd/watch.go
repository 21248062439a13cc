package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

func watchCommand(s *session) *cobra.Command {
	return s.command(&cobra.Command{
		Use: "watch [PATTERN...]", Short: "Follow changes as they happen, until interrupted",
		Long:    "Print every breaker that is open, half-open, forced, ramping or edited, then each change. With -o json, one object a line.",
		Example: "  breakerd watch\n  breakerd watch 'stripe:*' -o json",
	}, func(cmd *cobra.Command, service *apiclient.Service, patterns []string) error {
		w := &watcher{out: cmd.OutOrStdout(), json: s.json(), known: map[string]state.View{}}
		// Only a warning, since the breaker may be yet to come.
		if err := service.CheckPatterns(cmd.Context(), patterns); errors.Is(err, apiclient.ErrNoMatch) {
			warn(cmd, "%w", err)
		}
		for connected, first := false, true; ; first = false {
			err := service.Watch(cmd.Context(), patterns, func(frame wire.Frame) {
				if !connected {
					connected = true
					fmt.Fprintf(cmd.ErrOrStderr(), "Watching %s. A breaker that is not listed is closed.\n", service)
				}
				w.receive(frame)
			})
			if cmd.Context().Err() != nil {
				return nil
			}
			if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Status < http.StatusInternalServerError || first && !connected {
				return err
			}
			if connected {
				connected = false
				fmt.Fprintf(cmd.ErrOrStderr(), "Disconnected (%s); reconnecting.\n", plain(err.Error()))
			}
			time.Sleep(time.Second / 2)
			if another, err := s.dial(cmd); err == nil {
				service = another
			}
		}
	})
}

type watcher struct {
	out      io.Writer
	json     bool
	known    map[string]state.View
	standing []wire.StandingView
	// width is that of the longest name so far.
	width int
}

func (w *watcher) receive(frame wire.Frame) {
	if frame.View != nil {
		w.print(*frame.View)
	}
	if frame.Snapshot == nil {
		return
	}
	w.printStanding(frame.Snapshot.Standing)
	views := map[string]state.View{}
	for name := range w.known {
		views[name] = state.View{Name: name, State: state.Closed}
	}
	for _, view := range frame.Snapshot.Views {
		views[view.Name], w.width = view, max(w.width, len(view.Name))
	}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		// A store that has lost data uses its versions again.
		if view, held := views[name], w.known[name]; view.Version != held.Version || view.Generation != held.Generation {
			w.print(view)
		}
	}
}

// printStanding tells of the standing overrides that are new. JSON stays one view to a line.
func (w *watcher) printStanding(list []wire.StandingView) {
	for _, o := range list {
		if w.json || slices.ContainsFunc(w.standing, func(known wire.StandingView) bool { return known.ID == o.ID }) {
			continue
		}
		detail := "from now"
		if o.StartsIn > 0 {
			detail = "starting in " + protocol.Roughly(state.Duration(o.StartsIn))
		}
		fmt.Fprintf(w.out, "%s  %-9s  %s  forced %s %s\n", time.Now().Format(time.TimeOnly), "standing", plain(string(o.Match)), o.State, detail)
	}
	w.standing = list
}

func (w *watcher) print(view state.View) {
	before := w.known[view.Name]
	if w.known[view.Name] = view; view.Plain {
		delete(w.known, view.Name)
	}
	if w.json {
		fmt.Fprintf(w.out, "%s\n", wire.JSON(view))
		return
	}
	detail := outlook(&view)
	if view.State != state.Closed && !view.Forced && view.Shadow {
		detail += " (shadow)"
	}
	if view.Live != before.Live {
		detail += "; live edits set " + layerWords(view.Live)
	}
	w.width = max(w.width, len(view.Name))
	fmt.Fprintf(w.out, "%s  %-9s  %-*s  %s\n", time.Now().Format(time.TimeOnly), spoken(view.State), w.width, view.Name, detail)
}

func outlook(view *state.View) string {
	switch left := protocol.Roughly(state.Duration(cmp.Or(view.Left, view.RampLeft))); {
	case view.Forever:
		return "forced, and never expires"
	case view.Forced:
		return "forced, expires in " + left
	case view.Left > 0:
		return "probe in " + left
	case view.State == state.Open:
		return "admits a trickle of probes"
	case view.State == state.HalfOpen && view.Policy.Circuit != nil:
		return "admits only probes"
	case view.State == state.HalfOpen:
		return "admits what the dependency can serve"
	case view.Ramp > 0:
		return "ramping up for " + left
	case view.Policy.MaxCost > 0:
		return "admits calls up to its rate_limit"
	}
	return "all calls admitted"
}
