package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	// BackupFormat is the version of [Backup] that this release writes, and the newest that it reads.
	BackupFormat = 1
	// MaxReasonLength bounds an operator's reason, in characters.
	MaxReasonLength = 1000
)

// Backup is all that operators have set in a namespace.
type Backup struct {
	Format     int              `json:"breakerd_export"`
	Namespace  string           `json:"namespace"`
	ExportedAt time.Time        `json:"exported_at"`
	Standing   []BackupStanding `json:"standing_overrides"`
	Breakers   []BackupBreaker  `json:"breakers"`
}

// BackupBreaker is a breaker's own override, its live edits, or both.
type BackupBreaker struct {
	Name     string          `json:"name"`
	Override *BackupOverride `json:"override,omitempty"`
	Edit     *BackupEdit     `json:"live_edit,omitempty"`
}

// BackupOverride has either ExpiresAt or Forever, so that a lost field cannot make it last for ever.
type BackupOverride struct {
	State     state.State `json:"state"`
	ExpiresAt time.Time   `json:"expires_at,omitzero"`
	Forever   bool        `json:"forever,omitempty"`
	Signature
}

// BackupEdit is a breaker's live edits.
type BackupEdit struct {
	Policy state.Patch `json:"policy"`
	Signature
}

// BackupStanding is a standing override.
type BackupStanding struct {
	ID       string        `json:"id"`
	Match    state.Pattern `json:"match"`
	StartsAt time.Time     `json:"starts_at"`
	BackupOverride
}

// Until returns the override's end in milliseconds, or 0 if it has none.
func (o *BackupOverride) Until() int64 {
	if o.Forever {
		return 0
	}
	return o.ExpiresAt.UnixMilli()
}

// CheckBackupFormat says why a file of this format cannot be read, or returns nil.
func CheckBackupFormat(format int) error {
	if format > BackupFormat {
		return fmt.Errorf("it has format %d, and this breakerd reads format %d; upgrade breakerd", format, BackupFormat)
	} else if format < 1 {
		return errors.New("it is not what `breakerd export` writes, which starts with the field breakerd_export")
	}
	return nil
}

// Check finds the faults that no single item shows.
func (b *Backup) Check() error {
	if b.Standing == nil || b.Breakers == nil {
		return errors.New("it lacks the list standing_overrides or the list breakers")
	}
	var keys []string
	for _, o := range b.Standing {
		keys = append(keys, "the standing override "+o.ID)
	}
	for _, breaker := range b.Breakers {
		keys = append(keys, "the breaker "+breaker.Name)
	}
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if keys[i] == keys[i-1] {
			return errors.New(keys[i] + " appears twice")
		}
	}
	return nil
}

// Check says what is wrong with the item, or returns nil.
func (o BackupStanding) Check() error {
	if wire.CheckID("", o.ID) != nil || strings.Contains(o.ID, "-") {
		return errors.New("id must be 8 to 40 letters or digits")
	} else if o.StartsAt.UnixMilli() <= 0 || !o.Forever && !o.ExpiresAt.After(o.StartsAt) {
		return errors.New("it needs a starts_at, and an expires_at after that or forever")
	}
	_, err := state.ParsePattern(string(o.Match))
	return cmp.Or(err, o.check())
}

// Check says what is wrong with the item, or returns nil.
func (b BackupBreaker) Check() error {
	err := state.CheckName(b.Name)
	if err == nil && b.Override != nil {
		err = b.Override.check()
	}
	switch {
	case err != nil:
		return err
	case b.Override == nil && b.Edit == nil:
		return errors.New("it has neither an override nor a live_edit")
	case b.Edit == nil:
		return nil
	case b.Edit.Policy.Set.IsZero() || len(b.Edit.Policy.Clear) > 0:
		return errors.New("a live_edit needs a policy, with no null in it")
	}
	return b.Edit.check()
}

func (o *BackupOverride) check() error {
	switch {
	case o.State != state.Open && o.State != state.Closed:
		return fmt.Errorf("state is %.40q; an override is open or closed", o.State)
	case o.Forever != o.ExpiresAt.IsZero():
		return errors.New("an override needs either expires_at or forever")
	case !o.Forever && (o.ExpiresAt.Year() < 2000 || o.ExpiresAt.Year() > 2100):
		return errors.New("expires_at must be in the years 2000 to 2100")
	}
	return o.Signature.check()
}

func (s *Signature) check() error {
	return cmp.Or(Attribution{Reason: s.Reason, Actor: s.Actor}.Check(), state.CheckText("token", s.Token, state.MaxNameLength))
}

// Check says what is wrong with the texts, or returns nil.
func (a Attribution) Check() error {
	return cmp.Or(state.CheckProse("reason", a.Reason, MaxReasonLength), state.CheckProse("actor", a.Actor, state.MaxNameLength))
}

// ImportAction is what an import does with one item of a backup.
type ImportAction string

// The actions. An item is in Conflict if the store has another in its place, which it then keeps.
const (
	ImportRestored  ImportAction = "restored"
	ImportReplaced  ImportAction = "replaced"
	ImportUnchanged ImportAction = "unchanged"
	ImportExpired   ImportAction = "expired"
	ImportConflict  ImportAction = "conflict"
)

// ImportResult says what an import did, or would do.
type ImportResult struct {
	DryRun bool         `json:"dry_run"`
	Items  []ImportItem `json:"items"`
}

// ImportItem is one override, standing override or breaker's live edits.
type ImportItem struct {
	// Kind is override, standing_override or live_edit. Name is a breaker's name or a pattern.
	Kind   string       `json:"kind"`
	Name   string       `json:"name"`
	Action ImportAction `json:"action"`
	// InStore describes what the item replaces, or is in conflict with.
	InStore string `json:"in_store,omitempty"`
}
