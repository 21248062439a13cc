package health

import (
	"cmp"
	"strings"

	"github.com/breakerd/breakerd/internal/protocol"
)

// namedBreakers is how many breakers each sentence of a headline names.
const namedBreakers = 3

// sentences are those of a headline, in order, for one breaker and for several.
var sentences = [...][2]string{
	{"is down", "are down"},
	{"is forced open", "are forced open"},
	{"is degraded", "are degraded"},
	{"is in trouble in shadow mode, which refuses nothing", "are in trouble in shadow mode, which refuses nothing"},
}

// Headline sums up the breakers that are added to it. The zero value is ready to use.
type Headline struct {
	worst  protocol.Health
	groups [len(sentences)]struct {
		named []string
		count int
	}
}

// Add counts a breaker. Add the worst first, since only the first few are named.
func (h *Headline) Add(name string, c protocol.Condition) {
	group := &h.groups[2]
	switch {
	case c.Health == protocol.OK:
		return
	case c.Shadow:
		group = &h.groups[3]
	case c.Trouble == protocol.ForcedOpen:
		group = &h.groups[1]
	case c.Health == protocol.Down:
		group = &h.groups[0]
	}
	if group.count++; group.count <= namedBreakers {
		group.named = append(group.named, name)
	}
	if c.Health.Severity() > h.worst.Severity() {
		h.worst = c.Health
	}
}

// Describe writes the headline.
func (h *Headline) Describe() protocol.Headline {
	var text []string
	for i, group := range h.groups {
		if group.count > 0 {
			text = append(text, enumerate(group.named, group.count)+" "+sentences[i][min(1, group.count-1)]+".")
		}
	}
	return protocol.Headline{Health: cmp.Or(h.worst, protocol.OK), Text: cmp.Or(strings.Join(text, " "), "Nothing is down or degraded.")}
}
