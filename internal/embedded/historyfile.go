package embedded

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/store"
)

// historyFile keeps the circuits, histories, incidents and unsent notifications on disk.
// It is apart from the overrides' file because it is larger, and no request waits for it.
type historyFile struct {
	store *Store
	path  string
	saver *saver
	// content belongs to the saver's goroutine, once that has started.
	content historyContent
	wake    chan struct{}

	mu sync.Mutex
	// changed holds the keys that content does not yet reflect.
	changed map[string]bool
}

// historyContent is part of the store, by key.
type historyContent struct {
	Format int                           `json:"format"`
	Hashes map[string]map[string]string  `json:"hashes"`
	Logs   map[string]map[string]float64 `json:"ledgers"`
}

// openHistoryFile moves a damaged file aside. Overrides must not wait for someone to repair it.
func openHistoryFile(s *Store, path string, log *slog.Logger) *historyFile {
	h := &historyFile{store: s, path: path, changed: map[string]bool{}, wake: make(chan struct{}, 1)}
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &h.content)
	}
	if err == nil {
		if h.content.migrate(s.BreakerKey("")); h.content.Format != store.Format || h.content.Hashes == nil || h.content.Logs == nil {
			err = fmt.Errorf("it does not hold format %d", store.Format)
		}
	}
	if err != nil {
		h.content = historyContent{Format: store.Format, Hashes: map[string]map[string]string{}, Logs: map[string]map[string]float64{}}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Error("starting without the saved history and incidents", "moved_to", path+".damaged", "error", errors.Join(err, os.Rename(path, path+".damaged")))
	}
	return h
}

// KeyChanged has a key saved soon.
func (h *historyFile) KeyChanged(key string) {
	h.mu.Lock()
	h.changed[key] = true
	h.mu.Unlock()
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// keepUp saves after each change, but rests in between, the longer the larger the file is.
func (h *historyFile) keepUp(ctx context.Context) {
	for hourly := time.Tick(time.Hour); ; {
		select {
		case <-ctx.Done():
			return
		case <-h.wake:
		case <-hourly:
			h.KeyChanged(everyKey)
		}
		began := time.Now()
		_ = h.saver.save() // the saver logs a failure, and tries again
		select {
		case <-ctx.Done():
		case <-time.After(min(max(100*time.Millisecond, 10*time.Since(began)), 10*time.Second)):
		}
	}
}

// everyKey has all that is saved read again, which finds the breakers that have expired or are still in use.
const everyKey = "*"

func (h *historyFile) close() {
	if !h.saver.failing() {
		h.KeyChanged(everyKey)
		_ = h.saver.save()
	}
	h.saver.close()
}

func (h *historyFile) write() error {
	h.mu.Lock()
	changed := h.changed
	h.changed = map[string]bool{}
	h.mu.Unlock()
	if changed[everyKey] {
		delete(changed, everyKey)
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(h.content.Hashes)), maps.Keys(h.content.Logs)) {
			changed[key] = true
		}
		// Permits are spent without an event, and a long period's must not be given again.
		for _, key := range h.store.server.Keys() {
			if h.store.server.HGet(key, "quota") != "" {
				changed[key] = true
			}
		}
	}
	for key := range changed {
		if err := h.reread(key); err != nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			maps.Copy(h.changed, changed)
			return err
		}
	}
	data, err := json.Marshal(h.content)
	if err != nil {
		return err
	}
	return replaceFile(h.path, data)
}

func (h *historyFile) reread(key string) error {
	if strings.HasPrefix(key, h.store.LogKey("")) {
		return h.rereadLog(key)
	}
	var values *redis.SliceCmd
	err := h.store.Exchange(context.Background(), func(ctx context.Context, pipe redis.Pipeliner) { values = pipe.HMGet(ctx, key, savedFields...) })
	if err != nil {
		return err
	}
	hash := map[string]string{}
	for i, value := range values.Val() {
		if text, ok := value.(string); ok {
			hash[savedFields[i]] = text
		}
	}
	if h.content.Hashes[key] = hash; hash["events"]+hash["quota"]+hash["revision"] == "" {
		delete(h.content.Hashes, key)
	}
	return nil
}

// rereadLog asks by a command, because miniredis's SortedSet returns the very map that it goes on writing to.
func (h *historyFile) rereadLog(key string) error {
	var entries *redis.ZSliceCmd
	err := h.store.Exchange(context.Background(), func(ctx context.Context, pipe redis.Pipeliner) { entries = pipe.ZRangeWithScores(ctx, key, 0, -1) })
	if err != nil {
		return err
	}
	scores := map[string]float64{}
	for _, entry := range entries.Val() {
		scores[fmt.Sprint(entry.Member)] = entry.Score
	}
	if h.content.Logs[key] = scores; len(scores) == 0 {
		delete(h.content.Logs, key)
	}
	return nil
}
