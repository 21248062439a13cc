// Package embedded is the store of a replica that has no Redis: a private miniredis, and a data directory that outlives it.
//
// The directory has two files. Overrides and live edits are synced to one before they are acknowledged.
// Circuits, histories, leases and logs follow in the other, which after a crash may be a moment behind.
package embedded

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/breakerd/breakerd/internal/store"
)

// Store is a [store.Store] with a server and a data directory of its own.
type Store struct {
	*store.Store
	server *miniredis.Miniredis
	files  files
	stop   context.CancelFunc
}

// files is a [store.Disk].
type files struct {
	*dataDir
	*historyFile
}

// Open starts a store, and restores what is kept in dir. Only one process can use dir at a time.
func Open(ctx context.Context, dir string, opts store.Options) (_ *Store, err error) {
	// Loopback TCP, because miniredis's in-memory pipe stalls on long pipelines.
	// Its Lua can read files, hence the password.
	s, password := &Store{server: miniredis.NewMiniRedis()}, rand.Text()
	s.server.RequireAuth(password)
	if err := s.server.Start(); err != nil {
		return nil, fmt.Errorf("starting the embedded store: %w", err)
	}
	local := store.Local{Addr: s.server.Addr(), Password: password, Description: "embedded, data in " + dir, Disk: &s.files}
	if s.Store, err = store.OpenLocal(local, opts); err != nil {
		s.server.Close()
		return nil, err
	}
	log := cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	if s.files.dataDir, err = openDataDir(dir, s.Namespace(), log); err != nil {
		return nil, errors.Join(err, s.closeServer())
	}
	history := openHistoryFile(s, filepath.Join(dir, s.Namespace()+".history"), log)
	s.files.historyFile = history
	if err := s.restore(ctx, local, opts.Clock); err != nil {
		return nil, errors.Join(err, s.closeServer(), s.files.dataDir.close())
	}
	history.saver = startSaver(history.write, log.With("file", history.path))
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	go s.expire(ctx)
	go history.keepUp(ctx)
	return s, nil
}

// expire moves time on for miniredis, whose keys otherwise never expire.
func (s *Store) expire(ctx context.Context) {
	const step = time.Minute
	for tick := time.Tick(step); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			s.server.FastForward(step)
		}
	}
}

// Close saves what it can, stops the server and frees the directory.
func (s *Store) Close() error {
	s.stop()
	// The history comes first, since saving it reads from the server.
	s.files.historyFile.close()
	return errors.Join(s.closeServer(), s.files.dataDir.close())
}

func (s *Store) closeServer() error {
	defer s.server.Close()
	return s.Store.Close()
}

// DiskFailing reports whether the data directory cannot be written.
func (s *Store) DiskFailing() bool {
	return s.files.dataDir.saver.failing() || s.files.historyFile.saver.failing()
}
