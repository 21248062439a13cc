// Package store keeps breakers in Redis. It has one method per Lua script,
// and the feed on which the scripts publish changes.
package store

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/limit"
	"github.com/breakerd/breakerd/internal/state"
)

// The default limits.
const (
	DefaultMaxBreakers = 50_000
	DefaultMaxMembers  = 20_000
)

// randomRange bounds the random number that each script is given.
const randomRange = 10000

// The errors that callers tell apart.
var (
	ErrNotFound      = errors.New("no such breaker")
	ErrForced        = errors.New("the breaker has an override")
	ErrChanged       = errors.New("the breaker has changed since it was read")
	ErrFull          = errors.New("the limit on breakers is reached")
	ErrCost          = errors.New("the call can never be admitted")
	ErrUnavailable   = errors.New("the store is unavailable")
	ErrReadOnly      = errors.New("the store takes no writes")
	ErrNotSaved      = errors.New("the change is in force, but is not on disk, so a restart would undo it")
	ErrMisconfigured = errors.New("the store cannot be used")
)

// Options configures a store. Every field is optional.
type Options struct {
	Namespace   string
	MaxBreakers int
	MaxMembers  int
	// Replica names this replica to people, as the publisher of its file's policies.
	Replica string
	// Observe is told what each script run by this store did, on the goroutine that ran it.
	Observe func(Effect)
	// Limits is told when MaxBreakers or MaxMembers is reached.
	Limits *limit.Recorder
	// Log is told when the file policies in force change, and by an embedded store when its data directory fails or recovers.
	Log *slog.Logger
	// Clock replaces the server's TIME, in Unix milliseconds, for tests.
	Clock func() int64
	// Dial replaces the network, for tests that also replace the process's clock.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Effect is what one script did to one breaker.
type Effect struct {
	Name    string
	Events  []state.Event
	Counted state.Counts
	Labels  Labels
	// Stuck totals the reports' stuck calls.
	Stuck int64
	// Probes holds the probes among Counted.
	Probes  state.Counts
	Latency state.Latency
}

// Store is one namespace on one Redis. It is safe for concurrent use.
type Store struct {
	client redis.UniversalClient
	// shards is nil unless the client is of a Cluster.
	shards      *shards
	opts        Options
	keys        keys
	description string
	// master is the name that Sentinel is asked for, if there is a Sentinel.
	master string
	id     string
	// pipeline is the most scripts sent in one exchange.
	pipeline int
	// timeout bounds each exchange.
	timeout time.Duration
	// disk is nil for a Redis, which does its own saving.
	disk Disk

	random func() int64
	token  func() string

	heartbeatMu sync.Mutex
	own         atomic.Pointer[ownPolicies]
	latest      atomic.Pointer[Heartbeat]
}

func newStore(config *redis.UniversalOptions, description string, timeout time.Duration, opts Options) (*Store, error) {
	opts.Namespace = cmp.Or(opts.Namespace, "default")
	opts.MaxBreakers = cmp.Or(opts.MaxBreakers, DefaultMaxBreakers)
	opts.MaxMembers = cmp.Or(opts.MaxMembers, DefaultMaxMembers)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if opts.Observe == nil {
		opts.Observe = func(Effect) {}
	}
	keys, err := newKeys(opts.Namespace, config.DB)
	if err != nil {
		return nil, err
	}
	config.Dialer = opts.Dial
	s := &Store{
		client: connect(config, timeout), timeout: timeout, opts: opts, keys: keys, description: description, id: NewID(), pipeline: 200,
		master: config.MasterName, random: func() int64 { return rand.Int64N(randomRange) }, token: NewID,
	}
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		s.shards = &shards{cluster: cluster}
	}
	return s, nil
}

// NewID returns 60 random bits as letters and digits.
func NewID() string { return cryptorand.Text()[:12] }

// String describes the store, without any secret.
func (s *Store) String() string { return s.description }

// Namespace returns the store's namespace.
func (s *Store) Namespace() string { return s.opts.Namespace }

// Now estimates the store's time from the latest heartbeat; it is 0 before the first.
func (s *Store) Now() int64 {
	if s.opts.Clock != nil {
		return s.opts.Clock()
	}
	if heartbeat := s.latest.Load(); heartbeat != nil {
		return heartbeat.now()
	}
	return 0
}

// Close releases the connections.
func (s *Store) Close() error { return s.client.Close() }

// exchange sends one pipeline within the timeout, and returns its first error.
func (s *Store) exchange(ctx context.Context, queue func(context.Context, redis.Pipeliner)) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	pipe := s.client.Pipeline()
	queue(ctx, pipe)
	commands := pipe.Cmds()
	var err error
	if s.shards != nil {
		s.shards.send(ctx, commands)
	} else {
		_, err = pipe.Exec(ctx)
	}
	for _, command := range commands {
		if failure := command.Err(); failed(failure) {
			return s.unavailable(failure)
		}
	}
	if failed(err) {
		return s.unavailable(err)
	}
	return nil
}

// failed tells an error from an empty reply.
func failed(err error) bool {
	return err != nil && err != redis.Nil //nolint:errorlint // go-redis wraps Nil when Sentinel knows no such master
}

func (s *Store) unavailable(err error) error {
	// With short deadlines go-redis takes a minute to notice a cluster's failover by itself.
	if s.shards != nil {
		s.shards.cluster.ReloadState(context.Background())
	}
	return s.diagnose(err)
}
