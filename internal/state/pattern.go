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

// Cover reports whether one of the patterns selects every name that fits p.
// Only a * of that pattern can match a * of p, so matching p's text is enough.
func (ps Patterns) Cover(p Pattern) bool { return ps.Match(string(p)) }

// Overlap reports whether some name is selected and also fits p.
func (ps Patterns) Overlap(p Pattern) bool {
	return len(ps) == 0 || slices.ContainsFunc(ps, p.overlaps)
}

func (p Pattern) overlaps(other Pattern) bool {
	a, b := string(p), string(other)
	headA, _, wildA := strings.Cut(a, "*")
	headB, _, wildB := strings.Cut(b, "*")
	if !wildA || !wildB {
		return p.Match(b) || other.Match(a)
	}
	// Whatever lies between one's first and last * fits into a * of the other.
	tailA, tailB := a[strings.LastIndex(a, "*")+1:], b[strings.LastIndex(b, "*")+1:]
	return (strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)) && (strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA))
}

func (ps Patterns) String() string {
	texts := make([]string, len(ps))
	for i, p := range ps {
		texts[i] = string(p)
	}
	return strings.Join(texts, ", ")
}

// compareBreadth puts the less specific pattern first: fewer literal characters, then more wildcards.
func compareBreadth(a, b Pattern) int {
	starsA, starsB := strings.Count(string(a), "*"), strings.Count(string(b), "*")
	return cmp.Or(cmp.Compare(len(a)-starsA, len(b)-starsB), cmp.Compare(starsB, starsA))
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
	slices.SortFunc(matching, func(a, b Pattern) int { return cmp.Or(compareBreadth(a, b), cmp.Compare(b, a)) })
	var merged Layer
	for _, pattern := range matching {
		merged = merged.Under(f[pattern])
	}
	return merged
}
