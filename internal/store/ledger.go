package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Ledger is a bounded set of texts in order of time, which any replica can add to. Adding one twice keeps one.
type Ledger struct {
	store    *Store
	key      string
	most     int64
	lifetime time.Duration
}

// Ledger returns the named ledger. Past most entries the oldest are dropped, as are those older than lifetime.
func (s *Store) Ledger(name string, most int64, lifetime time.Duration) Ledger {
	return Ledger{s, s.keys.ledger(name), most, lifetime}
}

func (l Ledger) oldest() int64 { return l.store.Now() - l.lifetime.Milliseconds() }

// Add adds texts, each with its time.
func (l Ledger) Add(ctx context.Context, times map[string]int64) error {
	if len(times) == 0 {
		return nil
	}
	var entries []redis.Z
	for text, at := range times {
		entries = append(entries, redis.Z{Score: float64(at), Member: text})
	}
	defer l.store.keyChanged(l.key)
	return l.store.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		pipe.ZAdd(ctx, l.key, entries...)
		pipe.ZRemRangeByScore(ctx, l.key, "-inf", "("+itoa(l.oldest()))
		pipe.ZRemRangeByRank(ctx, l.key, 0, -l.most-1)
		pipe.PExpire(ctx, l.key, l.lifetime)
	})
}

// Walk visits the texts from one time back to another, until visit returns false.
// One that is added meanwhile may make it repeat another.
func (l Ledger) Walk(ctx context.Context, from, to int64, visit func(text string) bool) error {
	const page = 250
	for offset := int64(0); ; offset += page {
		var texts *redis.StringSliceCmd
		err := l.store.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
			texts = pipe.ZRevRangeByScore(ctx, l.key, &redis.ZRangeBy{Max: itoa(from), Min: itoa(max(to, l.oldest())), Offset: offset, Count: page})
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
