package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/breakerd/breakerd/internal/state"
)

// abandonedAfter is how long published policies may go without the heartbeat of a replica that has their file.
const abandonedAfter = 5000

// ErrFileInUse refuses to remove policies that would only be published again.
var ErrFileInUse = errors.New("a running replica has a config file, and would publish its policies again")

type ownPolicies struct {
	id, text  string
	token     string
	published atomic.Bool
}

// SetPolicies takes the policies of this replica's config file. The next heartbeat
// publishes them, and later ones do if the store has none.
func (s *Store) SetPolicies(policies state.FilePolicies) {
	text, _ := json.Marshal(policies)
	sum := sha256.Sum256(text)
	s.own.Store(&ownPolicies{id: hex.EncodeToString(sum[:8]), text: string(text), token: NewID()})
}

// Policies returns the file policies that were last published, by any replica.
func (s *Store) Policies() state.FilePolicies { return s.lastHeartbeat().policies }

// PoliciesID changes when those do.
func (s *Store) PoliciesID() string { return s.lastHeartbeat().PoliciesID }

// Resolve gives a view its policy.
func (s *Store) Resolve(view state.View) state.View {
	return view.Resolved(s.Policies().For(view.Name))
}

// Publication says where the file policies in force came from.
type Publication struct {
	// At and By are empty if the store does not say.
	At int64
	By string
	// Differs says that this replica's file has other policies, and Abandoned that no running replica's file has these.
	Differs, Abandoned bool
}

// Publication describes the policies in force, as of the latest heartbeat.
func (s *Store) Publication() (p Publication) {
	h, own := s.lastHeartbeat(), s.own.Load()
	if publisher := parts(h.publisher, "|", 3); publisher[0] == h.PoliciesID {
		p.At, p.By = atoi(publisher[1]), publisher[2]
	}
	p.Differs = own != nil && own.published.Load() && own.id != h.PoliciesID
	p.Abandoned = len(h.policies) > 0 && (own == nil || p.Differs) && h.micros/1000 > h.heldAt+abandonedAfter
	return p
}

// logPublication tells of a change of the policies in force. replaced says that this replica made it.
func (s *Store) logPublication(before *Heartbeat, replaced bool) {
	h, p, started := s.lastHeartbeat(), s.Publication(), before.Identity != ""
	switch {
	case replaced && !started:
		s.opts.Log.Warn("this replica started with other policies than the fleet had, and its file now applies to all; if it is an old one, mend it and reload")
	case replaced || !started || h.PoliciesID == before.PoliciesID:
	case p.Differs:
		s.opts.Log.Warn("another replica's config file has replaced the fleet's policies, and this replica's differs; give all the same file, and reload", "published_by", p.By)
	default:
		s.opts.Log.Info("the fleet's file policies have changed", "published_by", p.By, "policies", len(h.policies))
	}
}

// RemovePolicies removes file policies that no running replica's file has. Otherwise it returns [ErrFileInUse].
func (s *Store) RemovePolicies(ctx context.Context) error {
	h, err := s.Heartbeat(ctx)
	if err != nil {
		return err
	} else if s.own.Load() != nil || len(h.policies) > 0 && !s.Publication().Abandoned {
		return ErrFileInUse
	}
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	removed, err := unpublishScript.Run(limited, s.client, []string{s.keys.meta()}, h.PoliciesID).Bool()
	if err != nil {
		return s.unavailable(err)
	} else if !removed {
		return ErrFileInUse
	}
	_, err = s.Heartbeat(ctx)
	return err
}
