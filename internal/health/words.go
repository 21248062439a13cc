package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// namedInstances is how many instances a sentence names.
const namedInstances = 5

func roughly(ms int64) string { return protocol.Roughly(state.Duration(ms)) }

// sentences joins those that are not empty.
func sentences(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(text string) bool { return text == "" }), " ")
}

func oneOrMany(n int64, one, many string) string {
	if n == 1 {
		return one
	}
	return many
}

// names writes instances to follow a count of them.
func names(instances []string) string {
	if len(instances) == 0 {
		return ""
	}
	var shown []string
	for _, instance := range instances[:min(len(instances), namedInstances)] {
		shown = append(shown, InstanceName(instance))
	}
	return ": " + enumerate(shown, len(instances))
}

// InstanceName returns a member's name as a person should read it.
func InstanceName(instance string) string {
	if instance == state.Departed {
		return "(instances that have left)"
	}
	return cmp.Or(instance, "(unnamed)")
}

// enumerate writes "a, b and c", or "a, b and 5 more".
func enumerate(shown []string, total int) string {
	last := fmt.Sprint(total-len(shown), " more")
	if total == len(shown) {
		shown, last = shown[:total-1], shown[total-1]
	}
	if len(shown) == 0 {
		return last
	}
	return strings.Join(shown, ", ") + " and " + last
}
