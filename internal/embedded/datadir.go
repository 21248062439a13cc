package embedded

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
)

// dataDir keeps a namespace's overrides and live edits in one JSON file.
type dataDir struct {
	path  string
	lock  *flock.Flock
	saver *saver
	// order keeps changes in the same order here as in the store. It is never held while the disk is written.
	order sync.Mutex

	mu        sync.Mutex
	breakers  map[string]keptBreaker
	standings state.Standings
	// changes counts the changes to those, of which saved are on disk.
	changes, saved int64
}

type dataFile struct {
	Format   int                    `json:"format"`
	Breakers map[string]keptBreaker `json:"breakers"`
	Standing state.Standings        `json:"standing,omitempty"`
}

func openDataDir(dir, namespace string, log *slog.Logger) (*dataDir, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the data directory: %w; give --data-dir one that can be written", err)
	}
	d := &dataDir{path: filepath.Join(dir, namespace+".json"), lock: flock.New(filepath.Join(dir, "lock"))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the data directory: %w; give --data-dir one that can be written", err)
	} else if !locked {
		return nil, fmt.Errorf("another breakerd is using the data directory %s; stop it, or choose another --data-dir", dir)
	}
	data, err := os.ReadFile(d.path)
	file := &dataFile{Breakers: map[string]keptBreaker{}}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	} else if err == nil {
		file, err = parseDataFile(data)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s, which is left untouched: %w", d.path, err), d.lock.Close())
	}
	d.breakers, d.standings = file.Breakers, file.Standing
	d.saver = startSaver(d.write, log)
	// A disk that cannot be written is better logged now than when an override needs it.
	_ = d.saver.save()
	return d, nil
}

// close makes a last try at changes that are not on disk.
func (d *dataDir) close() (err error) {
	d.mu.Lock()
	behind := d.saved < d.changes
	d.mu.Unlock()
	if behind {
		if err = d.saver.save(); err != nil {
			err = fmt.Errorf("the latest overrides and live edits did not reach %s, and are lost: %w", d.path, err)
		}
	}
	d.saver.close()
	return errors.Join(err, d.lock.Close())
}

func parseDataFile(data []byte) (*dataFile, error) {
	damaged := func(cause error) error {
		return fmt.Errorf("it is damaged (%w); repair it, or move it away to start without its overrides and live edits", cause)
	}
	var header struct{ Format int }
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, damaged(err)
	}
	if header.Format > store.Format {
		return nil, fmt.Errorf("it holds format %d and this breakerd reads format %d; upgrade breakerd", header.Format, store.Format)
	}
	var file dataFile
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, damaged(err)
	}
	if file.Format < 1 || file.Breakers == nil {
		return nil, damaged(errors.New("no format or no breakers"))
	}
	for name, kept := range file.Breakers {
		if err := state.CheckName(name); err != nil {
			return nil, damaged(err)
		}
		if o := kept.Override; o != nil && (o.State != state.Open && o.State != state.Closed || o.Forever != o.Expires.IsZero()) {
			return nil, damaged(fmt.Errorf("the override of %s needs a state and an expiry", name))
		}
	}
	for _, o := range file.Standing {
		if _, err := state.ParsePattern(string(o.Match)); err != nil || o.ID == "" || o.State != state.Open && o.State != state.Closed {
			return nil, damaged(errors.New("a standing override needs an id, a pattern and a state"))
		}
	}
	return &file, nil
}

// Keep runs change, and syncs what it returns to disk. A change that fails may still have changed some breakers.
func (d *dataDir) Keep(change func() ([]*store.Breaker, state.Standings, error)) error {
	d.order.Lock()
	breakers, standings, err := change()
	changed := err == nil || len(breakers) > 0
	if changed {
		d.mu.Lock()
		d.changes, d.standings = d.changes+1, standings
		for _, b := range breakers {
			d.record(b)
		}
		d.mu.Unlock()
	}
	d.order.Unlock()
	if !changed {
		return err
	}
	if unsaved := d.saver.save(); unsaved != nil {
		return cmp.Or(err, fmt.Errorf("%w: %w; breakerd keeps trying to save it", store.ErrNotSaved, unsaved))
	}
	return err
}

func (d *dataDir) record(b *store.Breaker) {
	kept := keptBreaker{Override: overrideOf(b)}
	if !b.Live.IsZero() {
		kept.Edit = &keptEdit{Policy: state.Patch{Set: b.Live}}
		if b.LastEdit != nil {
			kept.Edit.Note = b.LastEdit.Note
		} else if before := d.breakers[b.Name].Edit; before != nil {
			kept.Edit.Note = before.Note
		}
	}
	d.breakers[b.Name] = kept
	if b.Gone() || kept == (keptBreaker{}) {
		delete(d.breakers, b.Name)
	}
}

func (d *dataDir) write() error {
	d.mu.Lock()
	file, changes := dataFile{Format: store.Format, Breakers: maps.Clone(d.breakers), Standing: d.standings}, d.changes
	d.mu.Unlock()
	data, err := json.MarshalIndent(file, "", " ")
	if err != nil {
		return err
	}
	if err := replaceFile(d.path, data); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.saved = changes
	return nil
}

// replaceFile writes a file whole, so that a crash leaves the old one or the new.
func replaceFile(path string, data []byte) error {
	next, err := os.OpenFile(path+".next", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = next.Write(data)
	if err = cmp.Or(err, next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
