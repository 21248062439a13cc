package incident

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/store"
)

// addSuspects asks the replica that records incidents to look at some breakers.
func addSuspects(ctx context.Context, s *store.Store, names []string) error {
	if len(names) == 0 {
		return nil
	}
	return s.Exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { pipe.SAdd(ctx, s.SuspectsKey(), names) })
}

// takeSuspects returns and forgets up to most of those names.
func takeSuspects(ctx context.Context, s *store.Store, most int64) ([]string, error) {
	var names *redis.StringSliceCmd
	err := s.Exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { names = pipe.SPopN(ctx, s.SuspectsKey(), most) })
	return names.Val(), err
}
