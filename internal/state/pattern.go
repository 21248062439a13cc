package state

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Pattern is a breaker name in which each * stands for any run of characters.
type Pattern string

// ParsePattern validates text as a pattern.
func ParsePattern(text string) (Pattern, error) {
	return Pattern(text), checkWord("pattern", text, true)
}

// Match reports whether the whole of name fits the pattern.
func (p Pattern) Match(name string) bool {
	part, rest, wild := strings.Cut(string(p), "*")
	if !wild {
		return name == part
	}
	name, ok := strings.CutPrefix(name, part)
	for ok {
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Patterns selects the names that fit any of its patterns. Empty, it selects all.
type Patterns []Pattern

// Match reports whether name is selected.
func (ps Patterns) Match(name string) bool {
	return len(ps) == 0 || slices.ContainsFunc(ps, func(p Pattern) bool { return p.Match(name) })
}

// compareSpecificity puts the less specific pattern first: fewer literal
// characters, then more wildcards, then later in the alphabet.
func compareSpecificity(a, b Pattern) int {
	starsA, starsB := strings.Count(string(a), "*"), strings.Count(string(b), "*")
	return cmp.Or(cmp.Compare(len(a)-starsA, len(b)-starsB), cmp.Compare(starsB, starsA), cmp.Compare(b, a))
}

// FilePolicies are the policies of a config file.
type FilePolicies map[Pattern]Layer

// UnmarshalJSON skips a policy that this release cannot read, and keeps the others.
func (f *FilePolicies) UnmarshalJSON(data []byte) error {
	var raw map[Pattern]json.RawMessage
	err := json.Unmarshal(data, &raw)
	*f = FilePolicies{}
	for pattern, text := range raw {
		var layer Layer
		if layer.UnmarshalJSON(text) == nil {
			(*f)[pattern] = layer
		}
	}
	return err
}

// For merges the policies that match name; the most specific wins each field.
func (f FilePolicies) For(name string) Layer {
	var matching []Pattern
	for pattern := range f {
		if pattern.Match(name) {
			matching = append(matching, pattern)
		}
	}
	slices.SortFunc(matching, compareSpecificity)
	var merged Layer
	for _, pattern := range matching {
		merged = merged.Under(f[pattern])
	}
	return merged
}
