package state_test

import (
	"slices"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
)

// words returns every text of up to a length from some letters.
func words(letters string, length int) (all []string) {
	last := []string{""}
	for range length {
		var longer []string
		for _, word := range last {
			for _, letter := range letters {
				longer = append(longer, word+string(letter))
			}
		}
		all, last = append(all, longer...), longer
	}
	return all
}

// A token's scope rests on these two, so they are checked against every short name. No pattern has the letter c.
func TestCoverAndOverlapAgreeWithMatching(t *testing.T) {
	names := words("abc", 6)
	for _, a := range words("ab*", 3) {
		for _, b := range words("ab*", 4) {
			scope, p := state.Patterns{state.Pattern(a)}, state.Pattern(b)
			both := slices.ContainsFunc(names, func(name string) bool { return p.Match(name) && scope.Match(name) })
			escapes := slices.ContainsFunc(names, func(name string) bool { return p.Match(name) && !scope.Match(name) })
			if scope.Overlap(p) != both || scope.Cover(p) == escapes {
				t.Fatalf("scope %s, pattern %s: overlap %v, cover %v; a name in both: %v, one outside: %v", a, b, scope.Overlap(p), scope.Cover(p), both, escapes)
			}
		}
	}
}
