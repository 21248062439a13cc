package api

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/watch"
)

func TestAListTooLongToReadAtOnceSaysWhatIsMissingAndCatchesUp(t *testing.T) {
	s, err := store.Open(store.Address{URL: StartRedis(t).URL()}, store.Options{})
	Must(t, err)
	defer s.Close()
	a, names := &API{Store: s, Mirror: watch.New(s, slog.Default(), nil)}, []string{"a", "b", "c", "d", "e"}
	for _, name := range names {
		_, err := s.Outcome(t.Context(), state.Report{Entry: state.Entry{Name: name, Successes: 1}})
		Must(t, err)
	}
	survey := func() (text string) {
		var list protocol.List
		all, err := a.survey(t.Context(), names, 2, &list)
		Must(t, err)
		for _, b := range all {
			text += b.name
		}
		return fmt.Sprint(text, " ", list.Unread)
	}
	for _, want := range []string{"ab 3", "abcd 1", "abcde 0"} {
		Equal(t, "breakers, and how many are unread", survey(), want)
	}
	known := a.sightings.update(nil)
	delete(known, "d")
	changed := map[string]state.View{"e": {Version: known["e"].version + 1}, "a": {Version: known["a"].version}}
	Equal(t, "the order of reading", fmt.Sprint(mostWorthReading(names, known, changed)), "[e d b c a]")
}
