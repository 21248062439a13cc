// Package lease gives a job to one replica at a time, and passes the job's state to the next.
package lease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/store"
	"github.com/breakerd/breakerd/scripts/lua"
)

// term is how long the other replicas wait for a holder that has gone silent.
const term = 5 * time.Second

var script = redis.NewScript(lua.Source("lease"))

// ErrLost says that another replica has taken the lease.
var ErrLost = errors.New("another replica has taken over")

// Lease is the right to do a job. Its State passes to the next holder,
// and its Status is a summary for the others. It is not safe for concurrent use.
type Lease[State, Status any] struct {
	State  State
	Status Status

	store    *store.Store
	key      string
	revision string
	// saved and savedStatus are what the store holds.
	saved, savedStatus []byte
	// otherSeen is when another replica last held the lease.
	otherSeen time.Time
	held      bool
}

// New returns the named lease, which is not yet held.
func New[State, Status any](s *store.Store, name string) *Lease[State, Status] {
	return &Lease[State, Status]{store: s, key: s.LeaseKey(name)}
}

// Hold takes the lease if it is free, or keeps it for a few seconds more. It
// brings Status up to date and, if the lease is held, State too.
func (l *Lease[State, Status]) Hold(ctx context.Context) (held bool, err error) {
	err = l.trade(ctx, term, "", nil, nil)
	return l.held && err == nil, err
}

// Save stores what has changed of State and Status, unless another replica has taken over.
func (l *Lease[State, Status]) Save(ctx context.Context) error {
	state, _ := json.Marshal(l.State)
	status, _ := json.Marshal(l.Status)
	revision := store.NewID()
	if bytes.Equal(state, l.saved) {
		if revision, state = l.revision, nil; bytes.Equal(status, l.savedStatus) {
			return nil
		}
	}
	if err := l.trade(ctx, term, revision, state, status); err != nil {
		return err
	}
	if !l.held || l.revision != revision {
		return ErrLost
	}
	return nil
}

// Leave lets another replica take over at once. It waits only briefly, being part of a shutdown.
func (l *Lease[State, Status]) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 200*time.Millisecond)
	defer cancel()
	if l.held {
		_ = l.trade(ctx, 0, "", nil, nil) // the hold lapses anyway
	}
}

func (l *Lease[State, Status]) trade(ctx context.Context, length time.Duration, revision string, state, status []byte) error {
	if state == nil {
		revision = ""
	}
	// After a wipe only the last holder still has the state, so the others give it time to put that back.
	yield := "0"
	if time.Since(l.otherSeen) < term {
		yield = "1"
	}
	args := []string{l.store.ReplicaID(), strconv.FormatInt(length.Milliseconds(), 10), yield, l.revision, revision, string(state), string(status)}
	reply, err := l.store.RunScript(ctx, script, l.key, args)
	if err != nil {
		return err
	}
	if !bytes.Equal(l.savedStatus, []byte(reply[3])) {
		l.savedStatus, l.Status = []byte(reply[3]), decodeOrZero[Status](reply[3])
	}
	switch l.held = reply[0] == "1"; {
	case !l.held:
		if l.State, l.saved = *new(State), nil; reply[3] != "" {
			l.otherSeen = time.Now()
		}
	case reply[1] == "":
		l.saved = nil
	case reply[1] == revision:
		l.saved = state
		l.store.KeyChanged(l.key)
	case reply[1] != l.revision:
		l.saved, l.State = []byte(reply[2]), decodeOrZero[State](reply[2])
	}
	l.revision = reply[1]
	return nil
}

// decodeOrZero keeps what it can read, so that a damaged state does not stop a job for good.
func decodeOrZero[T any](text string) (value T) {
	_ = json.Unmarshal([]byte(text), &value)
	return value
}

// ReadState reads the state of a lease that any replica may hold.
func ReadState[State any](ctx context.Context, s *store.Store, name string) (State, error) {
	return read[State](ctx, s, name, "state")
}

// ReadStatus reads its status.
func ReadStatus[Status any](ctx context.Context, s *store.Store, name string) (Status, error) {
	return read[Status](ctx, s, name, "status")
}

func read[T any](ctx context.Context, s *store.Store, name, field string) (T, error) {
	var command *redis.StringCmd
	err := s.Exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { command = pipe.HGet(ctx, s.LeaseKey(name), field) })
	return decodeOrZero[T](command.Val()), err
}
