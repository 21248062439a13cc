package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
)

// A Redis that is full, is a replica, cannot save, or lacks replicas refuses a
// script's first write, and so the whole script. It still answers plain reads,
// which this file falls back on.

func refusesWrites(err error) bool {
	return mentions(err, "OOM command not allowed", "READONLY ", "MISCONF ", "NOREPLICAS ")
}

// TakesNoWrites reports whether the store refused the latest heartbeat's write.
func (s *Store) TakesNoWrites() bool { return s.lastHeartbeat().readOnly }

// asReadOnly turns a refused write into an [ErrReadOnly], and leaves other errors alone.
func asReadOnly(err error) error {
	refusal, ok := errors.AsType[redis.Error](err)
	if !ok || !refusesWrites(refusal) {
		return err
	}
	// The rest locates the command in the script.
	text, _, _ := strings.Cut(refusal.Error(), ". script: ")
	return fmt.Errorf("%w: %s", ErrReadOnly, text)
}

// readMeta returns what heartbeat.lua would.
func (s *Store) readMeta(ctx context.Context) (map[string]string, error) {
	meta, err := s.client.HGetAll(ctx, s.keys.meta()).Result()
	if err != nil {
		return nil, err
	}
	now, err := s.client.Time(ctx).Result()
	meta["format"], meta["time"] = cmp.Or(meta["format"], strconv.Itoa(Format)), itoa(now.UnixMicro())
	return meta, err
}

// readHash returns a breaker as it is stored, with the fields that it was decoded from.
func (s *Store) readHash(ctx context.Context, name string) (*Breaker, map[string]string, error) {
	var command *redis.MapStringStringCmd
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { command = pipe.HGetAll(ctx, s.keys.breaker(name)) })
	if err != nil {
		return nil, nil, err
	}
	var pairs []string
	for field, value := range command.Val() {
		pairs = append(pairs, field, value)
	}
	b := decodeBreaker(name, s.Now(), s.Policies().For(name), pairs)
	b.View, b.Complete, b.Uncounted = storedView(b), true, s.TakesNoWrites()
	return b, command.Val(), nil
}

// getWithoutWriting makes the changes that are due in the reply alone.
func (s *Store) getWithoutWriting(ctx context.Context, name string) (*Breaker, error) {
	b, _, err := s.readHash(ctx, name)
	if err != nil {
		return nil, err
	}
	if b.State == "" {
		return nil, ErrNotFound
	}
	b.Foresee(b.Now)
	s.followStandings(b)
	return b, nil
}

// viewsWithoutWriting leaves what is due undone: a client ends a cooldown or an override by itself.
func (s *Store) viewsWithoutWriting(ctx context.Context, names []string) (views []state.View, err error) {
	policies := s.Policies()
	err = s.scan(ctx, names, summaryFields, func(name string, pairs []string) {
		view := state.View{Name: name, State: state.Closed, Plain: true}
		if pairs != nil {
			view = storedView(decodeBreaker(name, s.Now(), policies.For(name), pairs))
		}
		views = append(views, view)
	})
	return views, err
}

// storedView mirrors view in scripts/lua/lib/operation.lua.
func storedView(b *Breaker) state.View {
	return state.View{
		Name: b.Name, Version: b.Version, Generation: b.Generation, State: b.State, Forced: b.Forced, Forever: b.Forced && b.EndsAt == 0,
		Standing: b.Note.Standing != "", Left: max(0, b.EndsAt-b.Now), Ramp: b.Ramp, RampLeft: max(0, b.Since+b.Ramp-b.Now),
		Plain: b.plain, Learned: b.Learned, Declared: b.Declared, Live: b.Live,
	}
}
