package health

import (
	"cmp"
	"fmt"

	"github.com/breakerd/breakerd/internal/protocol"
)

// namedBreakers is how many breakers each sentence of a headline names.
const namedBreakers = 3

// groupWords are those of a headline's sentences, in order.
var groupWords = [...]string{"down", "degraded", "forced open", "failing in shadow mode"}

// Headline sums up the breakers that are added to it. The zero value is ready to use.
type Headline struct {
	worst     protocol.Health
	uncounted bool
	groups    [len(groupWords)]struct {
		named []string
		count int
	}
}

// Add counts a breaker. Add the worst first, since only the first few are named.
func (h *Headline) Add(name string, c protocol.Condition) {
	if c.Trouble == protocol.Uncounted {
		h.uncounted, c.Health = true, c.LastKnown
	}
	if h.worst == "" && c.Health == protocol.OK || c.Health.Severity() > h.worst.Severity() {
		h.worst = c.Health
	}
	group := &h.groups[1]
	switch {
	case c.Trouble == protocol.ForcedOpen:
		group = &h.groups[2]
	case !c.Health.Losing():
		return
	case c.Shadow:
		group = &h.groups[3]
	case c.Health == protocol.Down:
		group = &h.groups[0]
	}
	if group.count++; group.count <= namedBreakers {
		group.named = append(group.named, name)
	}
}

// Describe writes the headline. Each count comes before its names, which a narrow screen may cut.
func (h *Headline) Describe() protocol.Headline {
	var text string
	for i, group := range h.groups {
		if group.count > 0 {
			text = sentences(text, fmt.Sprintf("%d %s: %s.", group.count, groupWords[i], enumerate(group.named, group.count)))
		}
	}
	switch {
	case h.uncounted:
		return protocol.Headline{Health: protocol.Unknown, Text: "Health is not known. At the last count, " + cmp.Or(text, "nothing was down or degraded.")}
	case text != "" && !h.worst.Losing():
		return protocol.Headline{Health: protocol.Unknown, Text: text}
	case h.worst == "":
		return protocol.Headline{Health: protocol.Unknown, Text: "Too few recent calls to tell."}
	}
	return protocol.Headline{Health: h.worst, Text: cmp.Or(text, "Nothing is down or degraded.")}
}
