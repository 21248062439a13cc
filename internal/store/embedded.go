package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// embeddedTimeout is long: a store in this process is never lost, only slow on a busy machine.
const embeddedTimeout = 10 * time.Second

// embedded is a private miniredis, and the directory that outlives it.
type embedded struct {
	server  *miniredis.Miniredis
	dir     *dataDir
	history *historyFile
	stop    context.CancelFunc
}

// OpenEmbedded starts a store that needs no Redis, and restores what
// is kept in dir. Only one process can use dir at a time.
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
		h := openHistoryFile(s, filepath.Join(dir, s.Namespace()+".history"))
		s.embedded.history = h
		if err = s.restore(ctx, h.content); err == nil {
			h.saver = startSaver(h.write, s.opts.Log.With("file", h.path))
			go h.keepUp(background)
		}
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

// saveHistory is the first step of closing, while the store still answers.
func (e *embedded) saveHistory() {
	e.stop()
	if e.history != nil && e.history.saver != nil {
		e.history.close()
	}
}

func (e *embedded) close() error {
	e.server.Close()
	if e.dir == nil {
		return nil
	}
	return e.dir.close()
}

// DiskFailing reports whether an embedded store's data directory cannot be written.
func (s *Store) DiskFailing() bool {
	return s.embedded != nil && (s.embedded.dir.saver.failing() || s.embedded.history.saver.failing())
}
