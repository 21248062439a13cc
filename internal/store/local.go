package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
)

// localTimeout is long: a server in this process is never lost, only slow on a busy machine.
const localTimeout = 10 * time.Second

// Local is a miniredis in this process.
type Local struct {
	Addr, Password string
	// Description is what the store's String returns.
	Description string
	// Disk, unless nil, is told of what should outlive the process.
	Disk Disk
}

// Disk saves for a server that cannot do so itself.
type Disk interface {
	// Keep runs a change to overrides or live edits, and saves the outcome before it returns.
	// If only the saving fails, the error is an [ErrNotSaved].
	Keep(change func() ([]*Breaker, state.Standings, error)) error
	// KeyChanged has a key saved soon. It must not block.
	KeyChanged(key string)
}

// OpenLocal prepares a store on a server in this process.
func OpenLocal(server Local, opts Options) (*Store, error) {
	// It runs one command at a time, so more connections or longer pipelines would only queue.
	config := &redis.UniversalOptions{Addrs: []string{server.Addr}, Password: server.Password, PoolSize: 8}
	s, err := newStore(config, server.Description, localTimeout, opts)
	if err != nil {
		return nil, err
	}
	s.pipeline, s.disk = 10, server.Disk
	return s, nil
}

// KeyChanged has the store's [Disk], if it has one, save a key soon.
func (s *Store) KeyChanged(key string) {
	if s.disk != nil {
		s.disk.KeyChanged(key)
	}
}

// durably runs a change that a [Disk] must keep: to the breakers that it returns, or to the standing overrides.
func (s *Store) durably(ctx context.Context, change func(context.Context) ([]*Breaker, error)) error {
	if s.disk == nil {
		_, err := change(ctx)
		return err
	}
	// A caller that hangs up must not leave memory and disk apart.
	return s.disk.Keep(func() ([]*Breaker, state.Standings, error) {
		breakers, err := change(context.WithoutCancel(ctx))
		return breakers, s.Standings(), err
	})
}

// Gone reports whether b is what a deletion returned.
func (b *Breaker) Gone() bool { return b.deleted }
