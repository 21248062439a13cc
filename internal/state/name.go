package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxNameLength bounds breaker names, patterns and instance names, in bytes.
const MaxNameLength = 200

// CheckName says why name cannot name a breaker, or returns nil.
func CheckName(name string) error { return checkWord("breaker name", name, false) }

// CheckInstance says why name cannot name an instance, or returns nil.
func CheckInstance(name string) error { return CheckText("instance", name, MaxNameLength) }

// CheckText accepts any UTF-8 of at most limit bytes.
func CheckText(field, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("%s is %d bytes long; the limit is %d", field, len(text), limit)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not valid UTF-8", field)
	}
	return nil
}

// CheckProse accepts any UTF-8 of at most limit characters, which is how a person or a form counts.
func CheckProse(field, text string, limit int) error {
	if length := utf8.RuneCountInString(text); length > limit {
		return fmt.Errorf("%s is %d characters long; the limit is %d", field, length, limit)
	}
	return CheckText(field, text, len(text))
}

func checkWord(kind, word string, wildcards bool) error {
	if word == "" {
		return errors.New(kind + " is empty")
	}
	if err := CheckText(kind, word, MaxNameLength); err != nil {
		return err
	}
	for i, r := range word {
		switch {
		case IsAlphanumeric(r), wildcards && r == '*':
		case !strings.ContainsRune("._:-", r):
			return fmt.Errorf("%s %q contains %q; use letters, digits and . _ : -", kind, word, r)
		case i == 0:
			return fmt.Errorf("%s %q must start with a letter or a digit", kind, word)
		}
	}
	return nil
}

// IsAlphanumeric reports whether r is an ASCII letter or digit.
func IsAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Nearest returns up to three candidates that look like what the author of
// word meant, best first.
func Nearest(word string, candidates []string) []string {
	type match struct {
		text     string
		distance int
	}
	word = strings.ToLower(word)
	limit := min(3, 1+len(word)/4)
	var matches []match
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		distance := limit + 1
		if gap := len(lower) - len(word); -limit <= gap && gap <= limit {
			distance = editDistance(word, lower)
		}
		if distance <= limit || len(word) >= 3 && strings.HasPrefix(lower, word) {
			matches = append(matches, match{candidate, distance})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.distance, b.distance) })
	var nearest []string
	for _, m := range matches[:min(3, len(matches))] {
		nearest = append(nearest, m.text)
	}
	return nearest
}

// Suggest ends an "unknown word" message with the nearest known word, or with all of them.
func Suggest(word string, known []string) string {
	if near := Nearest(word, known); len(near) > 0 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	return "expected one of " + strings.Join(known, ", ")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
