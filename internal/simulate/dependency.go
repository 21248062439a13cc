package simulate

import (
	"context"
	"time"

	"github.com/breakerd/breakerd/internal/testfleet"
)

const (
	// Latency is how long the dependency usually takes, to answer or to fail.
	Latency = 20 * time.Millisecond
	// Background is the share of calls that fail when all is well.
	Background = 0.01
)

// Failing returns the fate of a call to a dependency that fails a share of its calls.
func Failing(call Call, share float64) Fate {
	if call.Luck < share {
		return Fate{Err: testfleet.ErrDown, Takes: Latency}
	}
	return Fate{Takes: Latency}
}

// TimingOut is the fate of a call that hangs until its caller gives up.
func TimingOut(timeout time.Duration) Fate {
	return Fate{Err: context.DeadlineExceeded, Takes: timeout}
}

// Shedding returns a dependency that serves so many calls a second, and fails the excess. It can save up a second's worth.
func Shedding(capacity float64) func(Call) Fate {
	tokens, last := 0.0, time.Duration(0)
	return func(call Call) Fate {
		tokens, last = min(tokens+capacity*(call.At-last).Seconds(), max(1, capacity)), call.At
		if tokens < 1 {
			return Failing(call, 1)
		}
		tokens--
		return Failing(call, 0)
	}
}

// Collapsing returns a dependency that fails 95% of its calls while more than its capacity have come in the last second.
func Collapsing(capacity float64) func(Call) Fate {
	var recent []time.Duration
	return func(call Call) Fate {
		for len(recent) > 0 && recent[0] <= call.At-time.Second {
			recent = recent[1:]
		}
		if recent = append(recent, call.At); float64(len(recent)) > max(1, capacity) {
			return Failing(call, 0.95)
		}
		return Failing(call, Background)
	}
}
