package server

import (
	"context"
	"log/slog"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// logEvents logs what this replica's script did, so the fleet logs each event once.
func logEvents(log *slog.Logger, effect store.Effect) {
	for _, e := range effect.Events {
		if e.Standing != "" { // it may reach very many breakers, so it is logged as a whole
			continue
		}
		level, message := e.To.LogLevel(), "circuit "+string(e.To)
		if e.From == e.To {
			level, message = slog.LevelInfo, "breaker changed"
		}
		attrs := []slog.Attr{slog.String("breaker", effect.Name), slog.String("from", string(e.From)), slog.String("cause", string(e.Cause))}
		if e.Calls > 0 {
			attrs = append(attrs, slog.Int64("calls", e.Calls), slog.Int64("failures", e.Failures),
				slog.Int64("failing_members", e.FailingMembers), slog.Int64("members", e.Members))
		}
		if e.Shadow {
			attrs = append(attrs, slog.Bool("shadow", true))
		}
		if e.Cooldown > 0 {
			attrs = append(attrs, slog.Duration("cooldown", state.Duration(e.Cooldown)))
		}
		for _, text := range [][2]string{{"actor", e.Actor}, {"token_name", e.Token}, {"reason", e.Reason}, {"detail", e.Detail}, {"imported_by", e.ImportedBy}, {"kinds", e.Kinds.String()}} {
			if text[1] != "" {
				attrs = append(attrs, slog.String(text[0], text[1]))
			}
		}
		log.LogAttrs(context.Background(), level, message, attrs...)
	}
}
