package bench

import (
	"fmt"
	"os"
	"strings"
)

var chartLabels = map[string]string{
	"no-breaker": "No breaker", "gobreaker": "gobreaker in each instance", "adaptive-limiter": "failsafe-go's adaptive limiter",
	"hand-set-limit": "One ideal limit, set by hand", "breakerd": "breakerd, with no settings",
}

// drawOverloads charts what short deadlines cost in capacity, beside what long ones cost in latency.
func drawOverloads(path string, impatient, patient []outcome) error {
	const left, width, gap, top, row = 200, 200, 80, 72, 26
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="12">`+"\n", top+row*len(patient)+6)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="10" y="22" font-size="14" font-weight="bold">20 instances want twice what a real HTTP server can serve, for a minute</text>` + "\n")
	fmt.Fprintf(&svg, `<text x="%d" y="56">Capacity served, with 1 s deadlines</text><text x="%d" y="56">Median latency, with 30 s deadlines</text>`+"\n", left, left+width+gap)
	var slowest float64
	for _, got := range patient {
		slowest = max(slowest, got.p50)
	}
	for i, got := range impatient {
		y, colour := top+i*row, "#909090"
		if got.contender == "breakerd" {
			colour = "#d55e00"
		}
		bar := func(x int, share float64, label string) {
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/><text x="%.0f" y="%d">%s</text>`+"\n",
				x, y, max(1, share*width), colour, float64(x)+share*width+6, y+12, label)
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+12, chartLabels[got.contender])
		bar(left, got.served, fmt.Sprintf("%.0f%%", 100*got.served))
		bar(left+width+gap, patient[i].p50/slowest, fmt.Sprintf("%.2f s", patient[i].p50))
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
