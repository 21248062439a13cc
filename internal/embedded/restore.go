package embedded

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

const (
	// idleLifetime is IDLE_LIFETIME in scripts/lua/lib/operation.lua.
	idleLifetime = 24 * time.Hour
	// restoredLifetime stands in for that of a lease or a log, until it is next written.
	restoredLifetime = 30 * 24 * time.Hour
)

// restorer fills a new server. It has a store of its own, which tells nobody what it does and whose clock it sets.
type restorer struct {
	server *miniredis.Miniredis
	store  *store.Store
	now    int64
}

// restore puts the history file back, and then makes each breaker agree with the overrides' file, which is never behind.
func (s *Store) restore(ctx context.Context, local store.Local, clock func() int64) (err error) {
	r := &restorer{server: s.server, now: time.Now().UnixMilli()}
	if clock != nil {
		r.now = clock()
	}
	local.Disk = nil
	if r.store, err = store.OpenLocal(local, store.Options{Namespace: s.Namespace(), Clock: func() int64 { return r.now }}); err != nil {
		return err
	}
	defer r.store.Close()
	if err := r.putStandings(ctx, s.files.standings); err != nil {
		return err
	}
	saved, kept := s.files.content, maps.Clone(s.files.breakers)
	for key, hash := range saved.Hashes {
		if name, isBreaker := strings.CutPrefix(key, s.BreakerKey("")); isBreaker {
			kept[name] = s.files.breakers[name]
		} else {
			r.putFields(key, hash, leaseFields...)
			r.server.SetTTL(key, restoredLifetime)
		}
	}
	for key, entries := range saved.Logs {
		for text, at := range entries {
			_, _ = r.server.ZAdd(key, at, text) // it fails only on a key of another type
		}
		r.server.SetTTL(key, restoredLifetime)
	}
	for name, breaker := range kept {
		if err := r.restoreBreaker(ctx, name, breaker, saved.Hashes[s.BreakerKey(name)]); err != nil {
			return fmt.Errorf("restoring %s: %w", name, err)
		}
		if breaker != (keptBreaker{}) {
			s.KeyChanged(s.BreakerKey(name))
		}
	}
	_, err = s.Heartbeat(ctx)
	return err
}

func (r *restorer) putStandings(ctx context.Context, standings state.Standings) error {
	if len(standings) > 0 {
		text, _ := json.Marshal(standings)
		r.server.HSet(r.store.MetaKey(), "standing_id", store.NewID(), "standing", string(text))
	}
	_, err := r.store.Heartbeat(ctx)
	return err
}

func (r *restorer) putFields(key string, from map[string]string, fields ...string) {
	for _, field := range fields {
		if value := from[field]; value != "" {
			r.server.HSet(key, field, value)
		}
	}
}

func (r *restorer) restoreBreaker(ctx context.Context, name string, kept keptBreaker, saved map[string]string) error {
	key := r.store.BreakerKey(name)
	r.putFields(key, saved, savedFields...)
	b, err := r.store.Remains(ctx, name)
	if err != nil {
		return err
	}
	if !b.HasOwnOverride() && b.Live.IsZero() && len(saved) > 0 {
		left := idleLifetime - time.Duration(r.now-lastUse(b, saved))*time.Millisecond
		if left > 0 {
			r.server.SetTTL(key, left)
		} else {
			r.server.Del(key)
		}
	}
	if r.server.HGet(key, "state") != "" {
		r.announce(name, saved)
	}
	if err := r.agreeOnOverride(ctx, b, kept.Override); err != nil {
		return err
	}
	if err := r.agreeOnEdit(ctx, b, kept.Edit); err != nil {
		return err
	}
	// The restorer's scripts know no config file, and its policy must not be recorded as a change.
	if r.server.Exists(key) {
		r.putFields(key, saved, "file")
	}
	return nil
}

// lastUse is the time of a breaker's last write, or of its deletion if that is all that remains.
func lastUse(b *store.Breaker, saved map[string]string) int64 {
	if b.State == "" && len(b.History) > 0 {
		return b.History[0].At
	}
	return number(saved["written_at"])
}

// announce lists a breaker, with a version that clients take as news and a generation that no call in flight has.
func (r *restorer) announce(name string, saved map[string]string) {
	key, version := r.store.BreakerKey(name), strconv.FormatInt(max(r.now, number(saved["version"])+1), 10)
	r.server.HSet(key, "version", version, "generation", store.NewID())
	if saved["notice"] != "" {
		r.server.HSet(key, "notice", version)
	}
	_, _ = r.server.ZAdd(r.store.IndexKey(), 0, name)
}

// agreeOnOverride records what the history has missed: an expiry while the store was down, or a change just before a crash.
func (r *restorer) agreeOnOverride(ctx context.Context, b *store.Breaker, kept *keptOverride) error {
	held := overrideOf(b)
	if held.over(r.now) {
		if err := r.advanceAt(ctx, b.Name, held.Expires.UnixMilli()); err != nil {
			return err
		}
		held = nil
	}
	var err error
	switch wanted := kept != nil && !kept.over(r.now); {
	case wanted && !kept.equal(held):
		_, err = r.store.Force(ctx, store.Target{Name: b.Name, Create: true, Note: kept.Note}, kept.State, kept.left(r.now))
	case !wanted && held != nil:
		_, err = r.store.Release(ctx, store.Target{Name: b.Name, Note: lostNote})
	}
	return err
}

// lostNote signs a change whose author was lost with the last moment of the history.
var lostNote = state.Note{Actor: "breakerd", Reason: "an operator did this just before a restart"}

// advanceAt makes the changes that were due at an earlier time, and dates them so.
func (r *restorer) advanceAt(ctx context.Context, name string, then int64) error {
	now := r.now
	defer func() { r.now = now }()
	r.now = then
	_, err := r.store.Views(ctx, []string{name})
	return err
}

func (r *restorer) agreeOnEdit(ctx context.Context, b *store.Breaker, kept *keptEdit) error {
	if kept == nil {
		kept = &keptEdit{Note: lostNote}
	}
	if b.Live == kept.Policy.Set {
		return nil
	}
	_, err := r.store.Edit(ctx, store.Target{Name: b.Name, Create: true, Note: kept.Note}, kept.Policy, true)
	return err
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
