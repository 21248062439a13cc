package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxKinds bounds the kinds that are told apart in one place, besides OtherKind.
	MaxKinds = 16
	// MaxKindLength bounds a kind, in bytes.
	MaxKindLength = 40
	// OtherKind stands for every kind that is malformed, or past MaxKinds.
	OtherKind = "other"

	maxKindCount = 1_000_000_000
)

// CheckKind says why text cannot be a kind of failure, or returns nil. It does
// not quote the text, which may be an error's message with a secret in it.
func CheckKind(text string) error {
	foreign := func(r rune) bool { return !IsAlphanumeric(r) && r != '_' && r != '-' && r != '.' }
	if text == "" || len(text) > MaxKindLength || strings.ContainsFunc(text, foreign) {
		return fmt.Errorf("a kind is a label such as http_503: 1 to %d letters, digits or . _ -", MaxKindLength)
	}
	return nil
}

// Kinds counts failures by their kind. A failure that has none is not in it. The zero value is ready to use.
type Kinds map[string]int64

// Add counts failures of one kind, or of OtherKind if that one is malformed or there is no room for it.
func (k *Kinds) Add(kind string, failures int64) {
	if kind == "" || failures <= 0 {
		return
	}
	if *k == nil {
		*k = Kinds{}
	}
	if (*k)[kind] == 0 && (CheckKind(kind) != nil || len(*k)-int(min(1, (*k)[OtherKind])) >= MaxKinds) {
		kind = OtherKind
	}
	(*k)[kind] += failures
}

// Merge adds other to k, commonest first, so that the rare kinds are the ones that lose their names.
func (k *Kinds) Merge(other Kinds) {
	for _, kind := range other.Commonest() {
		k.Add(kind, other[kind])
	}
}

// Commonest returns the kinds, from the one with the most failures down.
func (k Kinds) Commonest() []string {
	if len(k) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Keys(k), func(a, b string) int { return cmp.Or(cmp.Compare(k[b], k[a]), cmp.Compare(a, b)) })
}

// Within returns the kinds of at most the given number of failures.
func (k Kinds) Within(failures int64) Kinds {
	var kept Kinds
	for _, kind := range k.Commonest() {
		count := min(k[kind], failures)
		kept.Add(kind, count)
		failures -= count
	}
	return kept
}

// Throttled counts the failures by which the dependency asked for fewer calls.
func (k Kinds) Throttled() int64 {
	return k["http_429"] + k["grpc_resource_exhausted"] + k["throttled"]
}

// String names the three commonest kinds, as "timeout 31, http_503 4".
func (k Kinds) String() string {
	var words []string
	for _, kind := range k.Commonest()[:min(3, len(k))] {
		words = append(words, kind+" "+strconv.FormatInt(k[kind], 10))
	}
	return strings.Join(words, ", ")
}

// UnmarshalJSON never fails, so that a bad kind costs no outcome. It skips what is not a count.
func (k *Kinds) UnmarshalJSON(data []byte) error {
	var read map[string]int64
	_ = json.Unmarshal(data, &read) // it keeps the counts that it could read
	for kind, failures := range read {
		read[kind] = min(failures, maxKindCount)
	}
	*k = nil
	k.Merge(read)
	return nil
}

// Shadowed counts the calls that shadow mode let through. They are also among the refused.
type Shadowed struct {
	// Refused is the calls that would have been refused. The other two say how they ended.
	Refused   int64 `json:"refused"`
	Successes int64 `json:"successes"`
	Failures  int64 `json:"failures"`
}

// Add adds other to s.
func (s *Shadowed) Add(other Shadowed) {
	s.Refused += other.Refused
	s.Successes += other.Successes
	s.Failures += other.Failures
}
