package store

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

const (
	// idleLifetime is IDLE_LIFETIME in scripts/lua/lib/operation.lua.
	idleLifetime = 24 * time.Hour
	// restoredLifetime stands in for that of a duty or a ledger, until it is next written.
	restoredLifetime = 30 * 24 * time.Hour
)

// restore fills a new embedded store from the data directory. Circuits start closed, unless they are forced.
func (s *Store) restore(ctx context.Context, saved historyContent) error {
	if _, err := s.Heartbeat(ctx); err != nil {
		return err
	}
	server, kept := s.embedded.server, s.embedded.dir.breakers
	for name, breaker := range kept {
		if err := s.restoreKept(ctx, name, breaker, saved.Hashes[s.keys.breaker(name)]); err != nil {
			return fmt.Errorf("restoring %s: %w", name, err)
		}
	}
	for key, hash := range saved.Hashes {
		name, isBreaker := strings.CutPrefix(key, s.keys.breaker(""))
		if !isBreaker {
			s.putFields(key, hash, "state", "revision")
			server.SetTTL(key, restoredLifetime)
			continue
		}
		if !server.Exists(key) {
			s.restoreHistory(name, hash)
		}
		// Or the config file's policy would be recorded as a change.
		if server.Exists(key) {
			s.putFields(key, hash, "file")
		}
	}
	for key, entries := range saved.Ledgers {
		for text, at := range entries {
			_, _ = server.ZAdd(key, at, text) // it fails only on a key of another type
		}
		server.SetTTL(key, restoredLifetime)
	}
	if len(s.embedded.dir.standings) == 0 {
		return nil
	}
	// These come last, so that what they do to a breaker follows its history.
	text, _ := json.Marshal(s.embedded.dir.standings)
	server.HSet(s.keys.meta(), "standing_id", NewID(), "standing", string(text))
	_, err := s.Heartbeat(ctx)
	return err
}

func (s *Store) putFields(key string, from map[string]string, fields ...string) {
	for _, field := range fields {
		if value := from[field]; value != "" {
			s.embedded.server.HSet(key, field, value)
		}
	}
}

// restoreHistory brings back a breaker that has no override or live edit, or the record of its deletion.
func (s *Store) restoreHistory(name string, saved map[string]string) {
	key, now := s.keys.breaker(name), s.Now()
	_, deletion, _ := strings.Cut(saved["h:0"], "|")
	used := cmp.Or(atoi(saved["at"]), decodeEvent(deletion).At)
	left := idleLifetime - time.Duration(now-used)*time.Millisecond
	if left <= 0 {
		return
	}
	s.putFields(key, saved, historyFields...)
	if saved["state"] != "" {
		s.embedded.server.HSet(key, "state", "closed", "since", itoa(now), "generation", NewID(), "version", itoa(now), "at", itoa(min(used, now)))
		_, _ = s.embedded.server.ZAdd(s.keys.index(), 0, name)
	}
	s.embedded.server.SetTTL(key, left)
}

// restoreKept makes a breaker's override and live edit again. One that the saved history
// has is made at its own time, and leaves no new event. After a crash the history may lack one.
func (s *Store) restoreKept(ctx context.Context, name string, kept keptBreaker, saved map[string]string) error {
	now := s.Now()
	// The recorded calls come before the history is put back, and the others after.
	var recorded, others []*call
	var then int64
	if o := kept.Override; o != nil {
		var ends int64
		if !o.Forever {
			ends = o.Expires.UnixMilli()
		}
		force := func(from int64) *call {
			return forceCall(Target{Name: name, Create: true, Note: o.Note}, o.State, max(0, ends-from))
		}
		if since := atoi(saved["since"]); saved["forced"] == "1" && saved["state"] == string(o.State) && atoi(saved["ends_at"]) == ends && since <= now {
			then, recorded = since, append(recorded, force(since))
			if !o.Forever && ends <= now {
				others = append(others, &call{script: readScript, name: name, at: ends})
			}
		} else if o.Forever || ends > now {
			others = append(others, force(now))
		}
	}
	if edit := kept.Edit; edit != nil {
		c := editCall(Target{Name: name, Create: true, Note: edit.Note}, edit.Policy, true)
		if saved["live"] == encodeLayer(edit.Policy.Set) {
			recorded = append(recorded, c)
		} else {
			others = append(others, c)
		}
	}
	if len(recorded)+len(others) == 0 {
		return nil
	}
	if err := s.runEach(ctx, recorded, then); err != nil {
		return err
	}
	s.putFields(s.keys.breaker(name), saved, historyFields...)
	return s.runEach(ctx, others, now)
}

// runEach runs the calls in turn, at the given time unless they have their own.
func (s *Store) runEach(ctx context.Context, calls []*call, at int64) error {
	for _, c := range calls {
		c.detail, c.at = viewOnly, cmp.Or(c.at, at)
		if s.run(ctx, c); c.err != nil {
			return c.err
		}
	}
	return nil
}
