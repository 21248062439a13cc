package store

import (
	"context"
	"strings"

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
			command = pipe.HScan(ctx, s.keys.breaker(name), cursor, "[mv]:*", membersPerExchange)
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

// decodeMember reads the two fields that scripts/lua/lib/members.lua describes. Either may be empty.
func decodeMember(core, extra string) state.Member {
	header, window, _ := strings.Cut(core, "|")
	p := parts(header, ",", 4)
	m := state.Member{SeenAt: atoi(p[0]), Epoch: atoi(p[1]), FailingFrom: atoi(p[2]), ProbeFailure: atoi(p[3]), Window: decodeWindow(window)}

	header, connections, _ := strings.Cut(extra, "|")
	p = parts(header, ",", 10)
	m.Vote, m.Hold = decodeBallot(p[0]), decodeBallot(p[1])
	if m.Vote.Stamp == m.Epoch {
		m.CutOff, m.Young, m.Permits, m.Ahead = p[2] == "1", atoi(p[3]), atoi(p[4]), atoi(p[5])
	}
	m.FailedAlone, m.SuccessesSeen, m.CleanAt = atoi(p[6]), atoi(p[7]), atoi(p[8])
	for text := range strings.SplitSeq(connections, ";") {
		if p := parts(text, ",", 4); text != "" {
			m.Clients = append(m.Clients, state.Connection{Client: p[0], Stream: atoi(p[1]), Until: atoi(p[2]), Declaration: atoi(p[3])})
		}
	}
	return m
}

func decodeBallot(text string) state.Ballot {
	p := parts(text, ":", 3)
	return state.Ballot{Until: atoi(p[0]), Stamp: atoi(p[1]), Marks: p[2]}
}
