package experiment

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

var header = []string{"incident", "fleet", "breaker", "trials", "mean", "standard_error", "unit"}

func (c cell) row() []string {
	return []string{c.incident, c.fleet, c.contender, strconv.Itoa(c.trials), fmt.Sprintf("%.1f", c.mean), fmt.Sprintf("%.1f", c.standardError), c.unit}
}

func find(cells []cell, incident string, f fleet, contender string) (cell, bool) {
	i := slices.IndexFunc(cells, func(c cell) bool { return c.incident == incident && c.fleet == f.String() && c.contender == contender })
	if i < 0 {
		return cell{mean: math.NaN()}, false
	}
	return cells[i], true
}

// keep writes the new cells into a results file, and returns all that it then holds.
func keep(t *testing.T, path string, fresh []cell) (all []cell) {
	text, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		Must(t, err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	Must(t, err)
	for _, row := range rows[min(1, len(rows)):] {
		c := cell{incident: row[0], fleet: row[1], contender: row[2], unit: row[6]}
		_, err := fmt.Sscan(strings.Join(row[3:6], " "), &c.trials, &c.mean, &c.standardError)
		Must(t, err)
		fresh = append(fresh, c)
	}
	rows = [][]string{header}
	for _, in := range incidents {
		for _, f := range in.allFleets() {
			for _, contender := range contenders {
				if c, ok := find(fresh, in.name, f, contender.name); ok {
					all, rows = append(all, c), append(rows, c.row())
				}
			}
		}
	}
	var out strings.Builder
	Must(t, csv.NewWriter(&out).WriteAll(rows))
	Must(t, os.WriteFile(path, []byte(out.String()), 0o644))
	return all
}

// leastHarm returns the best figure among some peers.
func leastHarm(cells []cell, incident string, f fleet, peers ...string) float64 {
	least := math.Inf(1)
	for _, peer := range peers {
		c, _ := find(cells, incident, f, peer)
		least = min(least, c.mean)
	}
	return least
}

// printRatios prints adaptive mode's figures, with harm as a ratio to the better of the two matched peers.
func printRatios(cells []cell) {
	var everyPeer []string
	for _, c := range contenders {
		if c.policy == nil {
			everyPeer = append(everyPeer, c.name)
		}
	}
	line := func(label string, in incident, peers ...string) {
		fmt.Printf("| %-20s |", label)
		for _, f := range in.allFleets() {
			if ours, _ := find(cells, in.name, f, adaptive); in.unit == harmUnit {
				fmt.Printf(" %8.2f |", ours.mean/leastHarm(cells, in.name, f, peers...))
			} else {
				fmt.Printf(" %8.1f |", ours.mean)
			}
		}
		fmt.Println()
	}
	fmt.Printf("\n| %-20s |", "")
	for _, f := range fleets {
		fmt.Printf(" %8s |", f)
	}
	fmt.Println()
	line("total, to every peer", incidents[0], everyPeer...)
	for _, in := range incidents {
		line(in.name, in, matchedBreaker, matchedFailsafe)
	}
}
