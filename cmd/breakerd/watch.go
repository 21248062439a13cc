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

	"github.com/breakerd/breakerd/internal/remote"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

func watchCommand(s *session) *cobra.Command {
	return s.command(&cobra.Command{
		Use: "watch [PATTERN...]", Short: "Follow changes as they happen, until interrupted",
		Long:    "Print every breaker that is not plainly closed, then each change. With -o json, one object a line.",
		Example: "  breakerd watch\n  breakerd watch 'stripe:*' -o json",
	}, func(cmd *cobra.Command, service *remote.Service, patterns []string) error {
		w := &watcher{out: cmd.OutOrStdout(), json: s.json(), known: map[string]state.View{}}
		for connected, first := false, true; ; first = false {
			err := service.Watch(cmd.Context(), patterns, func(frame wire.Frame) {
				if !connected {
					connected = true
					fmt.Fprintf(cmd.ErrOrStderr(), "Watching %s (namespace %s).\n", service.URL, service.Namespace)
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
	out   io.Writer
	json  bool
	known map[string]state.View
}

func (w *watcher) receive(frame wire.Frame) {
	if frame.View != nil {
		w.print(*frame.View)
	}
	if frame.Snapshot == nil {
		return
	}
	views := map[string]state.View{}
	for name := range w.known {
		views[name] = state.View{Name: name, State: state.Closed}
	}
	for _, view := range frame.Snapshot.Views {
		views[view.Name] = view
	}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		if views[name].Version != w.known[name].Version {
			w.print(views[name])
		}
	}
}

func (w *watcher) print(view state.View) {
	before := w.known[view.Name]
	if w.known[view.Name] = view; view.Plain() {
		delete(w.known, view.Name)
	}
	if w.json {
		fmt.Fprintf(w.out, "%s\n", wire.JSON(view))
		return
	}
	var detail string
	switch left := wire.Roughly(state.Duration(cmp.Or(view.Left, view.RampLeft))); {
	case view.Live != before.Live:
		detail = "live policy " + layerWords(view.Live)
	case view.Forever:
		detail = "forced, and never expires"
	case view.Forced:
		detail = "forced, expires in " + left
	case view.State == state.Open:
		detail = "probe in " + left
	case view.ProbeIn > 0:
		detail = "probe in flight"
	case view.State == state.HalfOpen:
		detail = "the next call probes"
	case view.Ramp > 0:
		detail = "ramping up for " + left
	default:
		detail = "all calls admitted"
	}
	fmt.Fprintf(w.out, "%s  %-9s  %s  %s\n", time.Now().Format(time.TimeOnly), view.State, view.Name, detail)
}
