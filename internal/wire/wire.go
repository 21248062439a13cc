// Package wire holds the JSON that a client and the service exchange, and the means to send it.
// api/openapi.yaml describes it. It imports only the standard library and the domain, because the client does.
package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/breakerd/breakerd/internal/state"
)

// Protocol is in each snapshot and receipt. It never changes.
const Protocol = 2

const (
	// DefaultAddr is where the service listens unless told otherwise.
	DefaultAddr = "127.0.0.1:7433"
	// LateAfter is the age at which outcomes are dropped.
	LateAfter = 5 * time.Second
	// MinPace is the least time between a busy client's reports.
	MinPace = 100 * time.Millisecond
	// MaxPace is the most that the service can ask for.
	MaxPace = 2 * time.Second
	// RenewEvery is how often an idle client says which breakers it still holds.
	RenewEvery = 10 * time.Minute
	// HoldLength is how long the service believes that.
	HoldLength = 25 * time.Minute
	// MaxEntries bounds the breakers in one report.
	MaxEntries = 1000
	// MaxCount bounds every count in a report.
	MaxCount = 1_000_000_000
	// MaxSerial bounds the numbers of reports and streams, which the scripts store with 14 digits.
	MaxSerial = 1 << 46
	// MaxMillis bounds a reported duration: one year.
	MaxMillis = 365 * 24 * 3600 * 1000
)

// StreamHeader tells the service whose stream a request opens.
const StreamHeader = "Breakerd-Stream"

// StreamID is the value of StreamHeader: a client, and the number of its stream, which counts up from 1.
type StreamID struct {
	Client string
	Number int64
}

func (id StreamID) String() string { return id.Client + "." + strconv.FormatInt(id.Number, 10) }

// ParseStreamID undoes [StreamID.String].
func ParseStreamID(text string) (StreamID, error) {
	client, digits, _ := strings.Cut(text, ".")
	number, err := strconv.ParseInt(digits, 10, 47)
	if err != nil || number < 1 || CheckID("", client) != nil {
		return StreamID{}, fmt.Errorf("%s must be a client's id, a dot, and a number from 1 up", StreamHeader)
	}
	return StreamID{client, number}, nil
}

// checkRange accepts 0 to limit.
func checkRange(field string, value, limit int64) error {
	if value < 0 || value > limit {
		return fmt.Errorf("%s is %d; give 0 to %d", field, value, limit)
	}
	return nil
}

// CheckID accepts the ids of clients, leases and generations.
func CheckID(field, id string) error {
	if len(id) < 8 || len(id) > 40 || strings.ContainsFunc(id, func(r rune) bool { return !state.IsAlphanumeric(r) && r != '-' }) {
		return fmt.Errorf("%s must be 8 to 40 letters, digits or hyphens", field)
	}
	return nil
}

// CheckOptionalID also accepts none.
func CheckOptionalID(field, id string) error {
	if id == "" {
		return nil
	}
	return CheckID(field, id)
}
