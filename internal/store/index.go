package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/limit"
)

// The index is a sorted set of names, all with score 0 so that they page in
// order. It lives in another cluster slot than the breakers, so a name is added
// before its breaker is created, and an entry may have no breaker.

// readsPerExchange is small enough that a busy replica or Redis finishes an exchange within its timeout.
const readsPerExchange = 200

// sweepsPerAudit keeps tidying to a small part of Redis's time.
const sweepsPerAudit = 50

// admit makes room in the index for calls whose breaker is missing, and
// returns those that may now create it.
func (s *Store) admit(ctx context.Context, calls []*call) []*call {
	if len(calls) == 0 {
		return nil
	}
	most := s.opts.MaxBreakers
	if calls[0].creation == always {
		most = math.MaxInt32
	}
	args := []string{strconv.Itoa(most)}
	for _, c := range calls {
		args = append(args, c.name)
	}
	var command *redis.Cmd
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		command = admitScript.Eval(ctx, pipe, []string{s.keys.index()}, args)
	})
	if err != nil {
		fail(calls, err)
		return nil
	}
	refused, _ := command.StringSlice() // the exchange has checked it
	return slices.DeleteFunc(calls, func(c *call) bool {
		if c.create = !slices.Contains(refused, c.name); !c.create {
			c.err = fmt.Errorf("%w (%d); delete some, or raise --max-breakers", ErrFull, most)
			s.opts.Limits.Reached(limit.Breakers, fmt.Sprintf("%s was not created, and runs on local circuits: there are %d breakers", c.name, most))
		}
		return !c.create
	})
}

// reindex restores entries that a prune or a failover may have lost.
func (s *Store) reindex(ctx context.Context, calls []*call) {
	var entries []redis.Z
	for _, c := range calls {
		if c.reindex {
			entries = append(entries, redis.Z{Member: c.name})
		}
	}
	if len(entries) > 0 {
		// On failure the scripts ask again later.
		_ = s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { pipe.ZAdd(ctx, s.keys.index(), entries...) })
	}
}

// Names returns up to count indexed names that sort after the given one.
func (s *Store) Names(ctx context.Context, after string, count int) ([]string, error) {
	var names *redis.StringSliceCmd
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		// ZRANGE takes BYLEX only from Redis 6.2.
		names = pipe.ZRangeByLex(ctx, s.keys.index(), &redis.ZRangeBy{Min: "(" + after, Max: "+", Count: int64(count)})
	})
	return names.Val(), err
}

// AllNames returns every indexed name, in order.
func (s *Store) AllNames(ctx context.Context) ([]string, error) {
	const page = 10_000
	var all []string
	for after := ""; ; after = all[len(all)-1] {
		names, err := s.Names(ctx, after, page)
		if all = append(all, names...); err != nil || len(names) < page {
			return all, err
		}
	}
}

// Unread says that some breakers could not be read, though the other shards of a Cluster answered.
type Unread struct {
	Names []string
	cause error
}

// Skipped returns the names that an [*Unread] lists. Any other error is returned as it is.
func Skipped(err error) ([]string, error) {
	if unread, ok := errors.AsType[*Unread](err); ok {
		return unread.Names, nil
	}
	return nil, err
}

func (u *Unread) Error() string { return u.cause.Error() }
func (u *Unread) Unwrap() error { return u.cause }

// scan reads some fields of many breakers with plain commands, which cost far
// less than scripts. The first field must be "state". Visit gets field and
// value pairs, or nil for a breaker that is missing; unreadable ones are skipped.
// If shards of a Cluster fail, the error is an [*Unread].
func (s *Store) scan(ctx context.Context, names, fields []string, visit func(name string, pairs []string)) error {
	var unread Unread
	for chunk := range slices.Chunk(names, readsPerExchange) {
		commands := make([]*redis.SliceCmd, len(chunk))
		err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
			for i, name := range chunk {
				commands[i] = pipe.HMGet(ctx, s.keys.breaker(name), fields...)
			}
		})
		for i, command := range commands {
			values := command.Val()
			if command.Err() != nil || len(values) == 0 {
				unread.Names = append(unread.Names, chunk[i])
				continue
			}
			var pairs []string
			for j, value := range values {
				if text, ok := value.(string); ok && values[0] != nil {
					pairs = append(pairs, fields[j], text)
				}
			}
			visit(chunk[i], pairs)
		}
		if unread.cause = cmp.Or(unread.cause, err); err != nil && s.shards == nil {
			return err
		}
	}
	if unread.cause != nil {
		return &unread
	}
	return nil
}

// AuditVersions returns, for each name that could be read, the breaker's version
// if it is open, half-open, forced, ramping or edited, and otherwise 0. It also takes the
// missing ones out of the index, notes those that have had no room for a member, sweeps some of those with silent members, and
// advances, and leaves out, those that are not in step with the standing overrides.
func (s *Store) AuditVersions(ctx context.Context, names []string) (map[string]int64, error) {
	versions := make(map[string]int64, len(names))
	var missing, astray []string
	var sweeps []*call
	err := s.scan(ctx, names, []string{"state", "notice", "crowded_at", "next_sweep", "sweep_cursor", "forced", "note"}, func(name string, pairs []string) {
		if versions[name] = 0; pairs == nil {
			missing = append(missing, name)
			return
		}
		forced, note, unswept := false, "", false
		for pair := range slices.Chunk(pairs, 2) {
			switch field, value := pair[0], atoi(pair[1]); {
			case field == "notice":
				versions[name] = value
			case field == "forced":
				forced = value == 1
			case field == "note":
				note = pair[1]
			case field == "sweep_cursor", field == "next_sweep" && value < s.Now():
				unswept = true
			case field == "crowded_at" && s.Now()-value < time.Minute.Milliseconds():
				s.opts.Limits.Reached(limit.Members, fmt.Sprintf("%s has %d members; further instances have no say in its quorum", name, s.opts.MaxMembers))
			}
		}
		if unswept && len(sweeps) < sweepsPerAudit {
			sweeps = append(sweeps, &call{script: sweepScript, name: name, detail: viewOnly})
		}
		if isAstray(s.Standings(), name, s.Now(), forced, note) {
			astray = append(astray, name)
			delete(versions, name)
		}
	})
	if err != nil {
		return versions, err
	}
	s.run(ctx, sweeps...) // those that fail wait for the next audit
	for _, c := range sweeps {
		s.opts.Observe(c.effect())
	}
	return versions, errors.Join(s.prune(ctx, missing), s.advanceAll(ctx, astray))
}

// prune removes names from the index, then puts back any created meanwhile.
func (s *Store) prune(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { pipe.ZRem(ctx, s.keys.index(), names) })
	if refusesWrites(err) {
		return nil // tidying can wait, and reads must not
	} else if err != nil {
		return err
	}
	var revived []*call
	err = s.scan(ctx, names, []string{"state"}, func(name string, pairs []string) {
		revived = append(revived, &call{name: name, reindex: pairs != nil})
	})
	s.reindex(ctx, revived)
	return err
}

var summaryFields = []string{
	"state", "forced", "window", "declared", "live", "written_at", "skew", "controller", "generation", "since", "ends_at", "down_since", "ramp",
	"leases", "probe_successes", "run", "run_since", "trip", "note", "conflict", "conflict_at", "latency", "latency_before", "latency_at",
	"epoch", "votes", "notice", "stuck_after", "fair_deadline", "series", "older_series", "window_labels", "version", "last_action", "last_edit",
}

// Glance visits the named breakers that exist, without their members or history, and leaves what is due undone.
// Each is shown under the standing override that it will get.
func (s *Store) Glance(ctx context.Context, names []string, visit func(*Breaker)) error {
	policies := s.Policies()
	return s.scan(ctx, names, summaryFields, func(name string, pairs []string) {
		if pairs != nil {
			b := decodeBreaker(name, s.Now(), policies.For(name), pairs)
			s.followStandings(b)
			b.Uncounted = s.TakesNoWrites()
			visit(b)
		}
	})
}

// Summaries returns the named breakers that exist, without members or history. With an [*Unread] it returns the others.
func (s *Store) Summaries(ctx context.Context, names []string) ([]*Breaker, error) {
	var found []*Breaker
	err := s.Glance(ctx, names, func(b *Breaker) { found = append(found, b) })
	if _, err := Skipped(err); err != nil {
		return nil, err
	}
	for i, b := range found {
		if !b.Due(b.Now) {
			continue
		}
		if advanced, err := s.Get(ctx, b.Name); err == nil {
			found[i] = advanced
		}
	}
	return found, err
}
