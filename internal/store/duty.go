package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// dutyLength is how long the other replicas wait for a holder that has gone silent.
const dutyLength = 5 * time.Second

// ErrRelieved says that another replica has taken over a duty.
var ErrRelieved = errors.New("another replica has taken over")

// Duty is a job that one replica does at a time. Its State passes to the next holder,
// and its Status is a summary for the others. It is not safe for concurrent use.
type Duty[State, Status any] struct {
	State  State
	Status Status

	store    *Store
	key      string
	revision string
	// saved and savedStatus are what the store holds.
	saved, savedStatus []byte
	// otherSeen is when another replica last held the duty.
	otherSeen time.Time
	held      bool
}

// NewDuty returns the named duty, which is not yet held.
func NewDuty[State, Status any](s *Store, name string) *Duty[State, Status] {
	return &Duty[State, Status]{store: s, key: s.keys.duty(name)}
}

// Hold takes the duty if it is free, or keeps it for a few seconds more. It
// brings Status up to date and, if the duty is held, State too.
func (d *Duty[State, Status]) Hold(ctx context.Context) (held bool, err error) {
	err = d.trade(ctx, dutyLength, "", nil, nil)
	return d.held && err == nil, err
}

// Save stores what has changed of State and Status, unless another replica has taken over.
func (d *Duty[State, Status]) Save(ctx context.Context) error {
	state, _ := json.Marshal(d.State)
	status, _ := json.Marshal(d.Status)
	revision := NewID()
	if bytes.Equal(state, d.saved) {
		if revision, state = d.revision, nil; bytes.Equal(status, d.savedStatus) {
			return nil
		}
	}
	if err := d.trade(ctx, dutyLength, revision, state, status); err != nil {
		return err
	}
	if !d.held || d.revision != revision {
		return ErrRelieved
	}
	return nil
}

// Leave lets another replica take over at once. It waits only briefly, being part of a shutdown.
func (d *Duty[State, Status]) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 200*time.Millisecond)
	defer cancel()
	if d.held {
		_ = d.trade(ctx, 0, "", nil, nil) // the hold lapses anyway
	}
}

func (d *Duty[State, Status]) trade(ctx context.Context, length time.Duration, revision string, state, status []byte) error {
	ctx, cancel := context.WithTimeout(ctx, d.store.timeout)
	defer cancel()
	if state == nil {
		revision = ""
	}
	// After a wipe only the last holder still has the state, so the others give it time to put that back.
	args := []string{d.store.id, itoa(length.Milliseconds()), bit(time.Since(d.otherSeen) < dutyLength), d.revision, revision, string(state), string(status)}
	reply, err := dutyScript.Run(ctx, d.store.client, []string{d.key}, args).StringSlice()
	if err != nil {
		return d.store.unavailable(err)
	}
	if !bytes.Equal(d.savedStatus, []byte(reply[3])) {
		d.savedStatus, d.Status = []byte(reply[3]), decodeOrZero[Status](reply[3])
	}
	switch d.held = reply[0] == "1"; {
	case !d.held:
		if d.State, d.saved = *new(State), nil; reply[3] != "" {
			d.otherSeen = time.Now()
		}
	case reply[1] == "":
		d.saved = nil
	case reply[1] == revision:
		d.saved = state
		d.store.keyChanged(d.key)
	case reply[1] != d.revision:
		d.saved, d.State = []byte(reply[2]), decodeOrZero[State](reply[2])
	}
	d.revision = reply[1]
	return nil
}

// decodeOrZero keeps what it can read, so that a damaged state does not stop a duty for good.
func decodeOrZero[T any](text string) (value T) {
	_ = json.Unmarshal([]byte(text), &value)
	return value
}

// DutyState reads the state of a duty that any replica may hold.
func DutyState[State any](ctx context.Context, s *Store, name string) (State, error) {
	return readDuty[State](ctx, s, name, "state")
}

// DutyStatus reads its status.
func DutyStatus[Status any](ctx context.Context, s *Store, name string) (Status, error) {
	return readDuty[Status](ctx, s, name, "status")
}

func readDuty[T any](ctx context.Context, s *Store, name, field string) (T, error) {
	var command *redis.StringCmd
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) { command = pipe.HGet(ctx, s.keys.duty(name), field) })
	return decodeOrZero[T](command.Val()), err
}
