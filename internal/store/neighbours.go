package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Other packages keep leases and logs beside the breakers. They share the store's
// connections, its timeout and its way of explaining a failure through these methods.

// ReplicaID tells this store from every other on the same Redis.
func (s *Store) ReplicaID() string { return s.id }

// Exchange sends one pipeline within the timeout, and returns its first error.
func (s *Store) Exchange(ctx context.Context, queue func(context.Context, redis.Pipeliner)) error {
	return s.exchange(ctx, queue)
}

// RunScript runs a script on one key within the timeout, and returns its reply, which is a list.
func (s *Store) RunScript(ctx context.Context, script *redis.Script, key string, args []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	reply, err := script.Run(ctx, s.client, []string{key}, args).StringSlice()
	if err != nil {
		return nil, s.unavailable(err)
	}
	return reply, nil
}
