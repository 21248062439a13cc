package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// The standing overrides are one list in the meta hash, which is in another cluster slot than
// the breakers. So each replica keeps a copy, and gives each script those that cover its breaker.

const (
	// MaxStanding bounds the standing overrides that are not over. As many again that are over are kept, for standingMemory.
	MaxStanding    = 100
	standingMemory = 30 * 24 * 3600 * 1000
	// endingLength is how long the scripts are told who ended one, which is far longer than it takes to reach every breaker.
	endingLength = 10 * 60 * 1000
	// repeatSlack is how far a start such as "in 2h" may move when its request is repeated.
	repeatSlack = 60_000
	// clockDoubt is how far a script's time may be from this replica's idea of it.
	clockDoubt = 10_000
	// standingPerExchange keeps Redis free for others while one is applied to very many breakers.
	standingPerExchange = 50
)

// The errors of changes to standing overrides.
var (
	ErrTooManyStanding = fmt.Errorf("the limit of %d standing overrides is reached; end some, or use a wider pattern", MaxStanding)
	ErrNoStanding      = errors.New("no such standing override")
)

// Standings returns the standing overrides as of the latest heartbeat, with those that are lately over. Do not change them.
func (s *Store) Standings() state.Standings { return s.lastHeartbeat().standings }

// NewStandingID returns an id that is short enough to type.
func NewStandingID() string { return strings.ToLower(NewID()[:10]) }

// AddStanding adds a standing override. It replaces one that it only repeats, as after a reply was lost.
func (s *Store) AddStanding(ctx context.Context, o state.Standing) error {
	return s.changeStandings(ctx, func(list state.Standings, now int64) (state.Standings, error) {
		if list.Find(o.ID) != nil {
			return nil, nil
		}
		for i, held := range list {
			same := held.Match == o.Match && held.State == o.State && held.Note.Actor == o.Note.Actor && held.Note.Reason == o.Note.Reason
			moved := max(o.From, now) - max(held.From, now)
			// Ending one that is in force for one that is not yet would leave a gap.
			if same && held.Meets(&o, now) && max(moved, -moved) <= repeatSlack && (o.InForce(now) || !held.InForce(now)) {
				list[i].EndedAt, list[i].EndNote = now, state.Note{Actor: o.Note.Actor, Token: o.Note.Token, Reason: "renewed as " + o.ID}
			}
		}
		return append(list, o), nil
	})
}

// EndStanding ends a standing override, and returns it. One that is over is left as it is.
func (s *Store) EndStanding(ctx context.Context, id string, note state.Note) (o state.Standing, ended bool, err error) {
	err = s.changeStandings(ctx, func(list state.Standings, now int64) (state.Standings, error) {
		held := list.Find(id)
		if held == nil {
			return nil, ErrNoStanding
		}
		// On a second round it may be this very change that has ended it.
		if over := held.Over(now); over {
			ended, o = ended && held.EndedAt == o.EndedAt, *held
			return nil, nil
		}
		held.EndedAt, held.EndNote = now, note
		o, ended = *held, true
		return list, nil
	})
	return o, ended, err
}

// changeStandings stores the list that change returns, unless that is nil. It starts again if another replica gets in between.
func (s *Store) changeStandings(ctx context.Context, change func(list state.Standings, now int64) (state.Standings, error)) error {
	return s.durably(ctx, func(ctx context.Context) ([]*Breaker, error) {
		const rounds = 20
		for range rounds {
			h, err := s.Heartbeat(ctx)
			if err != nil {
				return nil, err
			}
			list, err := change(slices.Clone(h.standings), s.Now())
			if list == nil {
				return nil, err
			}
			if list, err = tidyStandings(list, s.Now()); err != nil {
				return nil, err
			}
			if stored, err := s.replaceStandings(ctx, &h, list); stored || err != nil {
				return nil, err
			}
		}
		return nil, fmt.Errorf("%w: others keep changing the standing overrides", ErrUnavailable)
	})
}

// tidyStandings forgets the oldest of those that are over, and sorts the rest.
func tidyStandings(list state.Standings, now int64) (state.Standings, error) {
	var live, over state.Standings
	for _, o := range list {
		if !o.Over(now) {
			live = append(live, o)
		} else if cmp.Or(o.EndedAt, o.Until) > now-standingMemory {
			over = append(over, o)
		}
	}
	if len(live) > MaxStanding {
		return nil, ErrTooManyStanding
	}
	slices.SortFunc(over, func(a, b state.Standing) int {
		return cmp.Compare(cmp.Or(b.EndedAt, b.Until), cmp.Or(a.EndedAt, a.Until))
	})
	list = slices.Concat(live, over[:min(len(over), MaxStanding)])
	list.Sort()
	return list, nil
}

func (s *Store) replaceStandings(ctx context.Context, read *Heartbeat, list state.Standings) (stored bool, err error) {
	limited, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	text, _ := json.Marshal(list)
	args := []string{itoa(read.now() + ScriptLifetime.Milliseconds()), s.keys.channel(), read.StandingID, NewID(), string(text)}
	status, err := standingScript.Run(limited, s.client, []string{s.keys.meta()}, args).Text()
	if err != nil {
		return false, asReadOnly(s.unavailable(err))
	} else if status != "ok" {
		return false, nil
	}
	_, err = s.Heartbeat(ctx)
	return true, err
}

// encodeStandings writes what scripts/lua/lib/standing.lua reads. It leaves out those that cannot matter about now.
func encodeStandings(h *Heartbeat, name string, now int64) string {
	var text strings.Builder
	text.WriteString(itoa(h.micros))
	for _, o := range h.standings.For(name) {
		switch {
		case o.EndedAt > now-endingLength:
			fmt.Fprintf(&text, "\n%s|ended|0|0|%s", o.ID, encodeNote(o.Mark(o.EndNote)))
		case o.From < now+clockDoubt && !o.Over(now-clockDoubt):
			fmt.Fprintf(&text, "\n%s|%s|%d|%d|%s", o.ID, o.State, o.From, o.Until, encodeNote(o.Mark(o.Note)))
			if o.InForce(now-clockDoubt) && o.InForce(now+clockDoubt) {
				return text.String()
			}
		}
	}
	return text.String()
}

// isAstray reports whether a breaker with these fields is under another standing override than it should be.
func isAstray(standings state.Standings, name string, now int64, forced bool, note string) bool {
	var held, wanted string
	if rest, standing := strings.CutPrefix(note, `{"standing":"`); forced && !standing {
		return false
	} else if forced {
		held, _, _ = strings.Cut(rest, `"`)
	}
	if o := standings.For(name).InForce(now); o != nil {
		wanted = o.ID
	}
	return held != wanted
}

// ApplyStandings brings the breakers whose names fit the patterns into step with the standing overrides.
// A breaker in use gets there by its own next script. This reaches the idle ones, for clients that know only views.
func (s *Store) ApplyStandings(ctx context.Context, match state.Patterns) error {
	names, err := s.AllNames(ctx)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !match.Match(name) })
	// Each look is at a few, so that replicas that do this together find each other's work done.
	for chunk := range slices.Chunk(names, 4*standingPerExchange) {
		if _, err := s.AuditVersions(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// advanceAll runs the script that makes the changes that are due. The feed delivers them.
func (s *Store) advanceAll(ctx context.Context, names []string) error {
	for chunk := range slices.Chunk(names, standingPerExchange) {
		if _, err := s.Views(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

// followStandings makes, in b alone, a change of standing override that has yet to reach the stored breaker.
func (s *Store) followStandings(b *Breaker) {
	if covering := s.Standings().For(b.Name); len(covering) > 0 || b.Forced {
		b.ForeseeStanding(b.Now, b.Now-b.skew, covering)
	}
}
