package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakerd/breakerd/internal/apiclient"
	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

const unseenFields = "a call_timeout or max_concurrent set in code is not shown"

func showCommand(s *session) *cobra.Command {
	return s.command(&cobra.Command{
		Use: "show NAME", Short: "Explain one breaker: its state, since when, why, and what happens next", Args: takes(1, 1),
		SuggestFor: []string{"get", "describe"},
		Example:    "  breakerd show stripe\n  breakerd show stripe -o json",
	}, func(cmd *cobra.Command, service *apiclient.Service, args []string) error {
		b, err := service.Get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if s.json() {
			return printJSON(cmd.OutOrStdout(), b)
		}
		return show(cmd.OutOrStdout(), service, &b)
	})
}

func show(out io.Writer, service *apiclient.Service, b *protocol.Breaker) error {
	fmt.Fprintf(out, "%s: %s\n\n", b.Name, plain(b.Summary))
	t, w := newTable(out), b.Window
	t.row("Health", healthWords(b)+". "+b.Answers.Calls)
	if b.Health.Losing() {
		t.row("Losing since", clock(b.LosingSince))
		t.row("Why", b.Answers.Why)
		t.row("Trend", b.Answers.Trend)
	}
	t.row("State", stateWords(b)+" since "+clock(b.Since))
	if b.Override != nil {
		t.row("Override", expiry(b))
		if o := b.Override; o.Standing != "" {
			t.row("Standing", fmt.Sprintf("%s, on %s; to end it for all: breakerd overrides end %[1]s", o.Standing, o.Match))
		}
	}
	for _, o := range b.Upcoming {
		label := map[bool]string{true: "Upcoming", false: "Then"}[o.Status == protocol.Upcoming]
		t.row(label, fmt.Sprintf("%s (standing override %s, on %s)", o.Summary, o.ID, o.Match))
	}
	t.row("Mode", b.Mode+": "+b.ModeReason)
	if a := b.Adaptive; a != nil {
		t.row("Limit", limitWords(b))
		t.row("Traffic", fmt.Sprintf("%s calls a second wanted, %s served; a call is stuck after %s",
			protocol.FormatRate(a.Demand), protocol.FormatRate(a.Served), state.FormatDuration(a.HangAfter)))
	}
	if rateLimit(b) > 0 {
		t.row("Quota", quotaWords(b))
	}
	t.row("Window", fmt.Sprintf("the rules see %d succeeded, %d failed (%g%%), %d slow, %d ignored, %d refused, and leave out %d from before the last change of state",
		w.Successes, w.Failures, w.FailurePercent, w.Slow, w.Ignored, w.Refused, w.Stale))
	if len(b.Recent.Kinds) > 0 {
		t.row("Kinds", b.Recent.Kinds.String())
	}
	if len(b.Recent.Refusals) > 0 {
		t.row("Refusals", refusalWords(b.Recent.Refusals))
	}
	if s := w.Shadowed; s != (state.Shadowed{}) {
		t.row("Shadow", fmt.Sprintf("%d of the refused would be refused, and were made: %d succeeded, %d failed", s.Refused, s.Successes, s.Failures))
	}
	if m := b.Members; m != nil {
		t.row("Instances", strings.TrimSuffix(fmt.Sprintf("%d, of which %d failing: %s", m.Count, m.FailingCount, instances(m.Failing)), ": "))
		if len(m.CutOff) > 0 {
			t.row("Locally open", instances(m.CutOff))
		}
	}
	if e := b.Deleted; e != nil {
		t.row("Made anew", "at "+clock(e.At)+" it was "+e.Summary)
	}
	if len(b.Probes.InFlight) > 0 {
		t.row("Probing", instances(b.Probes.InFlight))
	}
	if l := b.Latency; l != nil {
		t.row("Latency", fmt.Sprintf("p50 %gms, p99 %gms; suggested call_timeout %s (2 x p99)", l.P50, l.P99, l.SuggestedTimeout))
	}
	var changed []string
	for field, value := range b.Policy.All() {
		if source := b.Sources[field.String()]; source != "default" {
			changed = append(changed, fmt.Sprintf("%s=%s (%s)", field, field.Format(value), source))
		}
	}
	t.row("Policy", cmp.Or(strings.Join(changed, ", "), "all defaults")+"; "+unseenFields)
	if c := b.Conflict; c != nil {
		t.row("Conflict", fmt.Sprintf("some instances' code sets %s, while %s is in force", layerWords(c.Other), layerWords(c.InForce)))
	}
	t.row("Server", service.URL+", namespace "+b.Namespace)
	return t.flush()
}

// layerWords writes a layer as `breakerd policy` takes it.
func layerWords(layer state.Layer) string { return cmp.Or(layer.String(), "nothing") }

func instances(names []string) string {
	const most = 10
	var shown []string
	for _, name := range names[:min(most, len(names))] {
		shown = append(shown, cmp.Or(name, "(unnamed)"))
	}
	if len(names) > most {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}

func expiry(b *protocol.Breaker) string {
	if at := b.Override.ExpiresAt; at != nil {
		return fmt.Sprintf("expires %s (in %s)", clock(*at), protocol.Roughly(at.Sub(b.Now)))
	}
	return "never expires"
}
