package store

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// expectConsistent adds up a hash's members, and compares the sums with the totals that the scripts keep.
func expectConsistent(t *testing.T, hash map[string]string, now int64) {
	t.Helper()
	summed, kept := map[string]int64{}, map[string]int64{}
	add := func(until, stamp float64, marks string, count float64) {
		if int64(until) > now && count != 0 {
			summed[fmt.Sprintf("%.0f:%.0f:%s", until, stamp, marks)] += int64(count)
		}
	}
	var counted, suspects int64
	for field, text := range hash {
		if !strings.HasPrefix(field, "p:") {
			continue
		}
		var m struct {
			Marks                             string
			Counted, Epoch, Holds, R, U, J, D float64
			VoteUntil                         float64 `json:"vote_until"`
			HeldUntil                         float64 `json:"held_until"`
			ProbeFailure                      float64 `json:"probe_failure"`
		}
		Must(t, json.Unmarshal([]byte(text), &m))
		if counted += int64(m.Counted); m.ProbeFailure > 0 && int64(m.Epoch) == atoi(hash["epoch"]) {
			suspects++
		}
		if m.Marks != "" {
			add(m.VoteUntil, m.Epoch, m.Marks, 1)
			for gauge, value := range map[string]float64{"R": m.R, "U": m.U, "J": m.J, "D": m.D} {
				add(m.VoteUntil, 0, gauge, value)
			}
		}
		add(m.HeldUntil, m.Holds, map[bool]string{false: "h", true: "hd"}[m.Holds > 0], 1)
	}
	for total := range strings.SplitSeq(hash["votes"], ";") {
		if key, count, _ := strings.Cut(total, "="); atoi(parts(key, ":", 2)[0]) > now {
			kept[key] = atoi(count)
		}
	}
	if !maps.Equal(kept, summed) {
		t.Fatalf("the votes' totals are %v, and the members add up to %v", kept, summed)
	}
	Equal(t, "the field members", atoi(hash["members"]), counted)
	Equal(t, "the field suspects", atoi(hash["suspects"]), suspects)
}
