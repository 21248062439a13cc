package experiment

import (
	"fmt"
	"os"
	"strings"
)

// draw charts the harm of the total outage, in seconds of the fleet's traffic.
func draw(path string, cells []cell) error {
	const left, top, perSecond, bar, group, longest = 100, 70, 4.2, 11, 56, 130
	shown := []struct{ contender, label, colour string }{
		{matchedBreaker, "gobreaker, 50% in 30 s", "#a0a0a0"}, {"gobreaker quick", "gobreaker, 10 in a row", "#606060"},
		{"throttler", "adaptive throttler", "#0072b2"}, {adaptive, "breakerd, adaptive", "#d55e00"},
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="12">`+"\n", top+group*len(fleets))
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="10" y="22" font-size="14" font-weight="bold">Seconds of traffic lost to a two-minute outage, by instances × calls a second</text>` + "\n")
	for i, s := range shown {
		fmt.Fprintf(&svg, `<rect x="%d" y="38" width="12" height="12" fill="%s"/><text x="%d" y="48">%s</text>`+"\n", 10+i*178, s.colour, 28+i*178, s.label)
	}
	for i, f := range fleets {
		y := top + i*group
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%d × %g</text>`+"\n", left-10, y+2*bar+4, f.instances, f.rate)
		for j, s := range shown {
			c, _ := find(cells, incidents[0].name, f, s.contender)
			seconds := c.mean / f.demand()
			width := min(seconds, longest) * perSecond
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.0f" y="%d" font-size="10">%.1f</text>`+"\n",
				left, y+j*bar, width, bar-1, s.colour, left+width+4, y+j*bar+9, seconds)
		}
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
