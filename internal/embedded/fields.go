package embedded

import (
	"fmt"
	"slices"

	"github.com/breakerd/breakerd/internal/state"
)

// savedFields are the fields of a hash that outlive a restart. internal/store/README.md says what each means.
// Counts, members and the bucket of permits are left out: the clients' next reports replace them.
var savedFields = slices.Concat(circuitFields, policyFields, historyFields(), leaseFields)

var (
	circuitFields = []string{
		"state", "since", "ends_at", "down_since", "transitions", "trip", "version", "notice", "written_at", "skew", "forced", "note",
		"cooldown", "cooldown_cause", "healthy_at", "retry_after", "retry_after_at", "ramp", "busy", "controller",
		"stuck_after", "fair_deadline", "quota",
	}
	policyFields = []string{"declared", "declared_at", "declaration", "declared_by_caller", "live", "file"}
	leaseFields  = []string{"state", "revision"}
)

func historyFields() []string {
	fields := []string{"events", "older_actions", "last_action", "last_edit"}
	for i := range state.HistoryLength {
		fields = append(fields, fmt.Sprint("h:", i))
	}
	return fields
}
