// Package timelog keeps logs that every replica shares, such as that of past incidents.
package timelog

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/store"
)

// Log is a bounded set of texts in order of time, which any replica can add to. Adding one twice keeps one.
type Log struct {
	store    *store.Store
	key      string
	most     int64
	lifetime time.Duration
}

// New returns the named log. Past most entries the oldest are dropped, as are those older than lifetime.
func New(s *store.Store, name string, most int64, lifetime time.Duration) Log {
	return Log{s, s.LogKey(name), most, lifetime}
}

func (l Log) oldest() int64 { return l.store.Now() - l.lifetime.Milliseconds() }

// Add adds texts, each with its time.
func (l Log) Add(ctx context.Context, times map[string]int64) error {
	if len(times) == 0 {
		return nil
	}
	var entries []redis.Z
	for text, at := range times {
		entries = append(entries, redis.Z{Score: float64(at), Member: text})
	}
	defer l.store.KeyChanged(l.key)
	return l.store.Exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		pipe.ZAdd(ctx, l.key, entries...)
		pipe.ZRemRangeByScore(ctx, l.key, "-inf", "("+score(l.oldest()))
		pipe.ZRemRangeByRank(ctx, l.key, 0, -l.most-1)
		pipe.PExpire(ctx, l.key, l.lifetime)
	})
}

// Walk visits the texts from one time back to another, until visit returns false.
// One that is added meanwhile may make it repeat another.
func (l Log) Walk(ctx context.Context, from, to int64, visit func(text string) bool) error {
	const page = 250
	for offset := int64(0); ; offset += page {
		var texts *redis.StringSliceCmd
		err := l.store.Exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
			texts = pipe.ZRevRangeByScore(ctx, l.key, &redis.ZRangeBy{Max: score(from), Min: score(max(to, l.oldest())), Offset: offset, Count: page})
		})
		for _, text := range texts.Val() {
			if !visit(text) {
				return nil
			}
		}
		if err != nil || len(texts.Val()) < page {
			return err
		}
	}
}

func score(at int64) string { return strconv.FormatInt(at, 10) }
