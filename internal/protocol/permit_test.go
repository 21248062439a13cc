package protocol

import (
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func FuzzPermitSurvivesARoundTrip(f *testing.F) {
	f.Add(Ticket{"KX4T7QZ2MB5A1", "R6WD3HNC2YFE", "web-1"}.String())
	f.Add("KX4T7QZ2MB5A1.R6WD,3HNC.2YFE")
	f.Fuzz(func(t *testing.T, permit string) {
		if ticket, err := ParseTicket(permit); err == nil {
			Equal(t, "permit", ticket.String(), permit)
			Equal(t, "holds a delimiter", strings.ContainsAny(ticket.Generation+ticket.ID, "|,;. "), false)
		}
	})
}
