package experiment

import (
	"fmt"
	"os"
	"strings"
)

// draw charts each contender's wasted calls, as a share of those made with no breaker.
func draw(path string, s scenario, rows [][]result) error {
	const left, top, width, bar, group = 100, 70, 560, 11, 56
	colours := []string{"#b0b0b0", "#707070", "#0072b2", "#d55e00"}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="12">`+"\n", top+group*len(rows))
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="10" y="22" font-size="14" font-weight="bold">Share of calls that reach a dead dependency, by instances × calls a second</text>` + "\n")
	for i, c := range contenders {
		fmt.Fprintf(&svg, `<rect x="%d" y="38" width="12" height="12" fill="%s"/><text x="%d" y="48">%s</text>`+"\n", left+i*120, colours[i], left+i*120+18, c.name)
	}
	for i, row := range rows {
		f, y := fleets[i], top+i*group
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+2*bar+4, f)
		for j, r := range row {
			share := min(1, r.wasted/(float64(f.instances)*f.rate*s.length.Seconds()))
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d" font-size="10">%.0f%%</text>`+"\n",
				left, y+j*bar, share*width, bar-1, colours[j], left+share*width+4, y+j*bar+9, 100*share)
		}
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
