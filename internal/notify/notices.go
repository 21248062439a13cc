package notify

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/internal/timelog"
	"github.com/breakerd/breakerd/internal/wire"
)

const maxNotices = 5000

// notice is an update that one replica knows of, left in the store for every receiver's courier.
type notice struct {
	update
	Filed int64 `json:"filed"`
	// Receiver is the one that took a sample.
	Receiver string `json:"receiver,omitempty"`
}

func noticeLog(s *store.Store) timelog.Log {
	return timelog.New(s, "notices", maxNotices, state.Duration(giveUpAfter))
}

func fileNotices(ctx context.Context, s *store.Store, notices []notice) error {
	texts := map[string]int64{}
	for _, n := range notices {
		n.Filed = s.Now()
		texts[string(wire.JSON(n))] = n.Filed
	}
	return noticeLog(s).Add(ctx, texts)
}

// readNotices returns those filed since a time, oldest first.
func readNotices(ctx context.Context, s *store.Store, since int64) (notices []notice, err error) {
	err = noticeLog(s).Walk(ctx, 1<<53, since, func(text string) bool {
		var n notice
		if json.Unmarshal([]byte(text), &n) == nil {
			notices = append(notices, n)
		}
		return true
	})
	slices.Reverse(notices)
	return notices, err
}
