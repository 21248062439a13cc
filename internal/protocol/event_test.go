package protocol

import (
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestATripSaysWhenItsKindsIncludeEarlierFailures(t *testing.T) {
	for timeouts, want := range map[int64]string{20: "instances (timeout 20)", 26: "instances (with earlier failures: timeout 26)"} {
		evidence := state.Evidence{Calls: 22, Failures: 20, FailingMembers: 2, Members: 2}
		Contains(t, ExplainEvent(state.Event{Cause: state.ByFailurePercent, Evidence: evidence, Kinds: state.Kinds{"timeout": timeouts}}), want)
	}
}
