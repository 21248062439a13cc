package state

import (
	"fmt"
	"slices"
	"strings"
)

// Priority says which calls are served first when permits are scarce.
type Priority string

// The priorities.
const (
	Critical   Priority = "critical"
	Normal     Priority = "normal"
	Background Priority = "background"
)

// Priorities lists them, highest first.
var Priorities = [...]Priority{Critical, Normal, Background}

// ParsePriority reads a priority in any letter case. Empty means Normal.
func ParsePriority(text string) (Priority, error) {
	if p := Priority(strings.ToLower(strings.TrimSpace(text))); p == "" {
		return Normal, nil
	} else if slices.Contains(Priorities[:], p) {
		return p, nil
	}
	return "", fmt.Errorf("priority is %.40q; write critical, normal or background", text)
}

// CheckCost says why a call cannot have this cost, or returns nil. limit is that of the rate_limit, or 0.
func CheckCost(cost, limit int64) error {
	switch {
	case cost < 1 || cost > maxCount:
		return fmt.Errorf("cost is %d; write a whole number from 1 to %d", cost, maxCount)
	case limit > 0 && cost > limit:
		return fmt.Errorf("cost is %d, and rate_limit allows only %d in its period; split the call into parts that cost at most %[2]d, or raise the limit", cost, limit)
	}
	return nil
}

// MaxWantedCosts bounds the waiting calls that one [Want] lists.
const MaxWantedCosts = 256

// Want is a process's demand for permits of one priority.
type Want struct {
	Priority Priority `json:"priority"`
	// Costs are those of the calls that are waiting, in order.
	Costs []int64 `json:"costs,omitempty"`
	// Offered is the cost of all its calls, made or refused, in the Over milliseconds since its last want.
	Offered int64 `json:"offered,omitempty"`
	Over    int64 `json:"over_ms,omitempty"`
	Held    int64 `json:"held,omitempty"`
}

// Grant is the service's answer to an entry about a limited breaker. It holds only in its Generation.
type Grant struct {
	Name       string `json:"name"`
	Generation string `json:"generation"`
	// Prompt asks for each outcome at once, since the fleet makes few calls.
	Prompt  bool      `json:"prompt,omitempty"`
	OwnRate OwnRate   `json:"own_rate,omitzero"`
	Permits []Permits `json:"permits,omitempty"`
}

// Permits answers one [Want]. Until AskAfter has passed, a call that finds none left is refused for Reason.
type Permits struct {
	Priority Priority `json:"priority"`
	Count    int64    `json:"count,omitempty"`
	Valid    int64    `json:"valid_ms,omitempty"`
	AskAfter int64    `json:"ask_after_ms,omitempty"`
	Reason   Reason   `json:"reason,omitempty"`
}

// OwnRate is the permits a second that a disconnected process gives itself: where it starts, and how far it may rise (0 is no limit).
type OwnRate struct {
	PerSecond    float64 `json:"per_second"`
	MaxPerSecond float64 `json:"max_per_second,omitempty"`
}
