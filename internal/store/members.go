package store

import (
	"context"
	"encoding/json"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
)

// membersPerExchange keeps each command short, however many members there are.
const membersPerExchange = 500

// readMembers returns a breaker's member fields and their values, in pairs.
func (s *Store) readMembers(ctx context.Context, name string) (pairs []string, err error) {
	for cursor := uint64(0); ; {
		var command *redis.ScanCmd
		err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
			command = pipe.HScan(ctx, s.keys.breaker(name), cursor, "p:*", membersPerExchange)
		})
		if err != nil {
			return nil, err
		}
		var page []string
		page, cursor = command.Val()
		if pairs = append(pairs, page...); cursor == 0 {
			return pairs, nil
		}
	}
}

// decodeMember reads the object that scripts/lua/lib/members.lua describes. One that is not counted
// has left or is past the limit, and is stored only so that its resends are known.
func decodeMember(text string, now, epoch int64) (m state.Member, counted bool) {
	var stored struct {
		Instance  string  `json:"instance"`
		Marks     string  `json:"marks"`
		Counted   float64 `json:"counted"`
		Epoch     float64 `json:"epoch"`
		VoteUntil float64 `json:"vote_until"`
		HeldUntil float64 `json:"held_until"`
		Pool      float64 `json:"pool"`
		Clients   float64 `json:"clients"`
	}
	_ = json.Unmarshal([]byte(text), &stored) // a damaged member has no marks
	m = state.Member{Instance: decodeInstance(stored.Instance), Processes: 1}
	if stored.Pool == 1 {
		m.Processes = int64(stored.Clients)
	}
	if int64(stored.VoteUntil) > now {
		m.Marks = currentMarks(stored.Marks, int64(stored.Epoch), epoch)
	}
	if int64(stored.HeldUntil) > now {
		m.Marks += string(state.MarkConnected)
	}
	return m, stored.Counted == 1
}
