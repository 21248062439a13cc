package incident

import (
	"context"

	"github.com/breakerd/breakerd/internal/store"
)

// The tests are outside the package, since their harness imports it.

const (
	MaxOngoing = maxOngoing
	MaxEnded   = maxEnded
	StoredName = storedName
)

type Recording = recording

var (
	NewID       = newID
	EncodeEnded = encodeEnded
	Ended       = ended
)

func (r *Recorder) RunOnce(ctx context.Context, s *store.Store, job *Recording) error {
	return r.runOnce(ctx, s, job)
}
