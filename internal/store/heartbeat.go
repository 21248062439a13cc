package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
)

// Heartbeat is what one heartbeat learned from the store.
type Heartbeat struct {
	// Identity changes when the store has been wiped.
	Identity string
	// PoliciesID changes when other file policies have been published, and StandingID with the standing overrides.
	PoliciesID, StandingID string

	policies state.FilePolicies
	// publisher is as heartbeat.lua writes it, and heldAt is when a replica last had the published file.
	publisher string
	heldAt    int64
	standings state.Standings
	// micros is the store's time.
	micros   int64
	wipedAt  int64
	received time.Time
	readOnly bool
}

func (h *Heartbeat) now() int64 { return h.micros/1000 + time.Since(h.received).Milliseconds() }

// lastHeartbeat returns an empty heartbeat before the first.
func (s *Store) lastHeartbeat() *Heartbeat { return cmp.Or(s.latest.Load(), &Heartbeat{}) }

// WipedAt returns when a replica found that the store had lost its data, or 0 unless that was lately.
func (s *Store) WipedAt() int64 {
	if at := s.lastHeartbeat().wipedAt; at > s.Now()-NoticeLength {
		return at
	}
	return 0
}

// Heartbeat writes to the store, sets this replica's clock, policies and standing overrides
// from it, and publishes a message that comes back through the feed. If the store
// refuses the write it only reads, and returns the heartbeat with an [ErrReadOnly].
func (s *Store) Heartbeat(ctx context.Context) (Heartbeat, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	s.heartbeatMu.Lock()
	defer s.heartbeatMu.Unlock()
	own, before := cmp.Or(s.own.Load(), &ownPolicies{token: NewID()}), s.lastHeartbeat()
	args := []string{
		strconv.Itoa(Format), s.keys.channel(), s.id, NewID(), before.PoliciesID, own.id, own.text, bit(!own.published.Load()), own.token,
		before.Identity, before.StandingID, s.opts.Replica,
	}
	reply, err := heartbeatScript.Run(ctx, s.client, []string{s.keys.meta()}, args).StringSlice()
	meta := map[string]string{}
	for pair := range slices.Chunk(reply, 2) {
		meta[pair[0]] = pair[1]
	}
	var refusal error
	if refusesWrites(err) {
		refusal = asReadOnly(err)
		meta, err = s.readMeta(ctx)
	}
	if err != nil {
		return Heartbeat{}, s.unavailable(err)
	}
	if format := atoi(meta["format"]); format < 1 || format > Format {
		return Heartbeat{}, fmt.Errorf("%w: namespace %s holds format %.10q and this breakerd reads format %d; upgrade breakerd",
			ErrMisconfigured, s.opts.Namespace, meta["format"], Format)
	}
	if refusal == nil {
		own.published.Store(true)
	}
	heartbeat, err := decodeHeartbeat(meta, before)
	if err != nil {
		return Heartbeat{}, err
	}
	heartbeat.readOnly = refusal != nil
	s.latest.Store(heartbeat)
	s.logPublication(before, meta["replaced"] != "")
	return *heartbeat, refusal
}

// Refresh makes sure that the policies and standing overrides are the latest, so that a reply never
// lacks what another replica has just acknowledged. It spares the streams a heartbeat if they are.
func (s *Store) Refresh(ctx context.Context) error {
	var policies, standing *redis.StringCmd
	err := s.exchange(ctx, func(ctx context.Context, pipe redis.Pipeliner) {
		policies, standing = pipe.HGet(ctx, s.keys.meta(), "policies_id"), pipe.HGet(ctx, s.keys.meta(), "standing_id")
	})
	if h := s.latest.Load(); err != nil || h != nil && h.PoliciesID == policies.Val() && h.StandingID == standing.Val() {
		return err
	}
	if _, err := s.Heartbeat(ctx); !errors.Is(err, ErrReadOnly) {
		return err
	}
	return nil
}

func decodeHeartbeat(meta map[string]string, before *Heartbeat) (*Heartbeat, error) {
	h := &Heartbeat{
		Identity: meta["identity"], PoliciesID: meta["policies_id"], StandingID: meta["standing_id"], publisher: meta["publisher"],
		heldAt: atoi(meta["policies_held_at"]), micros: atoi(meta["time"]), wipedAt: atoi(meta["wiped_at"]), received: time.Now(),
	}
	if h.PoliciesID == before.PoliciesID {
		h.policies = before.policies
	} else if err := json.Unmarshal([]byte(cmp.Or(meta["policies"], "null")), &h.policies); err != nil {
		return nil, fmt.Errorf("%w: the published policies: %w", ErrMisconfigured, err)
	}
	if h.StandingID == before.StandingID {
		h.standings = before.standings
	} else if err := json.Unmarshal([]byte(cmp.Or(meta["standing"], "null")), &h.standings); err != nil {
		return nil, fmt.Errorf("%w: the standing overrides: %w", ErrMisconfigured, err)
	}
	return h, nil
}
