package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// embeddedTimeout is long: a store in this process is never lost, only slow on a busy machine.
const embeddedTimeout = 10 * time.Second

// embedded is a private miniredis, and the directory that outlives it.
type embedded struct {
	server *miniredis.Miniredis
	dir    *dataDir
	stop   context.CancelFunc
}

// OpenEmbedded starts a store that needs no Redis, and restores the overrides
// and live edits kept in dir. Only one process can use dir at a time.
func OpenEmbedded(ctx context.Context, dir string, opts Options) (*Store, error) {
	// Loopback TCP, because miniredis's in-memory pipe stalls on long pipelines.
	// Its Lua can read files, hence the password.
	server, password := miniredis.NewMiniRedis(), rand.Text()
	server.RequireAuth(password)
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("starting the embedded store: %w", err)
	}
	// It runs one command at a time, so more connections would only queue.
	config := &redis.UniversalOptions{Addrs: []string{server.Addr()}, Password: password, PoolSize: 8}
	s, err := newStore(config, "embedded, data in "+dir, embeddedTimeout, opts)
	if err != nil {
		server.Close()
		return nil, err
	}
	s.pipeline = 10
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.embedded = &embedded{server: server, stop: stop}
	go s.embedded.expire(background)
	if s.embedded.dir, err = openDataDir(dir, s.Namespace(), s.opts.Log); err == nil {
		err = s.restore(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// expire moves time on for miniredis, whose keys otherwise never expire.
func (e *embedded) expire(ctx context.Context) {
	const step = time.Minute
	for tick := time.Tick(step); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			e.server.FastForward(step)
		}
	}
}

func (e *embedded) close() error {
	e.stop()
	e.server.Close()
	if e.dir == nil {
		return nil
	}
	return e.dir.close()
}

// DiskFailing reports whether an embedded store's data directory cannot be written.
func (s *Store) DiskFailing() bool { return s.embedded != nil && s.embedded.dir.saver.failing() }

func (s *Store) restore(ctx context.Context) error {
	if _, err := s.Pulse(ctx); err != nil {
		return err
	}
	var calls []*call
	for name, kept := range s.embedded.dir.breakers {
		if edit := kept.Edit; edit != nil {
			calls = append(calls, editCall(Target{Name: name, Create: true, Note: edit.Note}, edit.Policy, true))
		}
		if o := kept.Override; o != nil && o.Forever {
			calls = append(calls, forceCall(Target{Name: name, Create: true, Note: o.Note}, o.State, 0))
		} else if o != nil && o.Expires.UnixMilli() > s.Now() {
			calls = append(calls, forceCall(Target{Name: name, Create: true, Note: o.Note}, o.State, max(1, o.Expires.UnixMilli()-s.Now())))
		}
	}
	for _, c := range calls {
		c.detail = viewOnly
		if s.run(ctx, c); c.err != nil {
			return fmt.Errorf("restoring %s: %w", c.name, c.err)
		}
	}
	return nil
}
