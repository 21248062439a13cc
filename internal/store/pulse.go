package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Pulse is what one heartbeat learned from the store.
type Pulse struct {
	// Identity changes when the store has been wiped.
	Identity string
	// PoliciesID changes when other file policies have been published.
	PoliciesID string

	policies state.FilePolicies
	time     int64
	wipedAt  int64
	received time.Time
}

type ownPolicies struct {
	id, text  string
	token     string
	published atomic.Bool
}

// SetPolicies takes the policies of this replica's config file. The next pulse
// publishes them, and later ones do if the store has none.
func (s *Store) SetPolicies(policies state.FilePolicies) {
	text, _ := json.Marshal(policies)
	sum := sha256.Sum256(text)
	s.own.Store(&ownPolicies{id: hex.EncodeToString(sum[:8]), text: string(text), token: NewID()})
}

// Policies returns the file policies that were last published, by any replica.
func (s *Store) Policies() state.FilePolicies {
	if pulse := s.latest.Load(); pulse != nil {
		return pulse.policies
	}
	return nil
}

// WipedAt returns when a replica found that the store had lost its data, or 0 unless that was lately.
func (s *Store) WipedAt() int64 {
	if pulse := s.latest.Load(); pulse != nil && pulse.wipedAt > s.Now()-NoticeLength {
		return pulse.wipedAt
	}
	return 0
}

// Pulse writes to the store, sets this replica's clock and policies from it,
// and publishes a message that comes back through the feed. If the store
// refuses the write it only reads, and returns the pulse with an [ErrReadOnly].
func (s *Store) Pulse(ctx context.Context) (Pulse, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	s.pulseMu.Lock()
	defer s.pulseMu.Unlock()
	own, pulse := &ownPolicies{token: NewID()}, Pulse{}
	if set := s.own.Load(); set != nil {
		own = set
	}
	if latest := s.latest.Load(); latest != nil {
		pulse = *latest
	}

	args := []string{
		strconv.Itoa(Format), s.keys.channel(), s.id, NewID(), pulse.PoliciesID, own.id, own.text, bit(!own.published.Load()), own.token, pulse.Identity,
	}
	reply, err := pulseScript.Run(ctx, s.client, []string{s.keys.meta()}, args).StringSlice()
	var refusal error
	if refusesWrites(err) {
		refusal = asReadOnly(err)
		reply, err = s.readMeta(ctx)
	}
	if err != nil {
		return Pulse{}, s.unavailable(err)
	}
	if reply[0] != strconv.Itoa(Format) {
		return Pulse{}, fmt.Errorf("%w: namespace %s holds format %.10q and this breakerd reads format %d; upgrade breakerd",
			ErrMisconfigured, s.opts.Namespace, reply[0], Format)
	}
	if refusal == nil {
		own.published.Store(true)
	}
	if reply[3] != pulse.PoliciesID {
		pulse.policies = nil
		if err := json.Unmarshal([]byte(cmp.Or(reply[4], "null")), &pulse.policies); err != nil {
			return Pulse{}, fmt.Errorf("%w: the published policies: %w", ErrMisconfigured, err)
		}
	}
	pulse.time, pulse.received, pulse.Identity, pulse.PoliciesID = atoi(reply[1]), time.Now(), reply[2], reply[3]
	pulse.wipedAt = atoi(reply[5])
	s.latest.Store(&pulse)
	return pulse, refusal
}
