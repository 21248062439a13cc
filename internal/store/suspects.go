package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Suspect asks the replica that records incidents to look at some breakers.
func (s *Store) Suspect(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { pipe.SAdd(ctx, s.keys.suspects(), names) })
}

// TakeSuspects returns and forgets up to most of those names.
func (s *Store) TakeSuspects(ctx context.Context, most int64) ([]string, error) {
	var names *redis.StringSliceCmd
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { names = pipe.SPopN(ctx, s.keys.suspects(), most) })
	return names.Val(), err
}
