package store

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

func TestAFrozenShardOfAClusterCostsOnlyItsOwnBreakers(t *testing.T) {
	t.Parallel()
	url, nodes := StartCluster(t, false)
	w := newWorld(t, url, Options{})
	for _, node := range nodes { // or the others would soon refuse everything
		node.Run("CONFIG SET cluster-node-timeout 600000")
	}
	nodeOf := func(key string) string {
		node, err := w.shards.cluster.MasterForKey(w.ctx, key)
		Must(t, err)
		return node.Options().Addr
	}
	frozen := nodes[0]
	if frozen.Addr == nodeOf(w.keys.meta()) {
		frozen = nodes[1]
	}
	var reports []state.Report
	var names []string
	var want string
	onFrozen := 0
	for i := range 12 {
		r := calls("a", 1, 0)
		r.Name = fmt.Sprint("dep-", i)
		reports, names = append(reports, r), append(names, r.Name)
		if nodeOf(w.keys.breaker(r.Name)) == frozen.Addr {
			want, onFrozen = want+"x", onFrozen+1
		} else {
			want += "."
		}
	}
	failed := func() (text string) {
		for _, result := range w.Report(w.ctx, reports, wire.MinPace) {
			text += map[bool]string{true: ".", false: "x"}[result.Err == nil]
		}
		return text
	}
	Eventually(t, "every report is counted", func() bool { return failed() == "............" })

	frozen.Signal(syscall.SIGSTOP)
	Eventually(t, "only the frozen shard's reports fail: "+want, func() bool { return failed() == want })
	err := w.Glance(w.ctx, names, func(*Breaker) {})
	ErrorContains(t, err, "the shard at "+frozen.Addr+" is not answering") // which it says without waiting
	unread, _ := Skipped(err)
	Equal(t, "breakers that could not be read", len(unread), onFrozen)
	Eventually(t, "the feed is up", func() bool { _, err := w.Check(w.ctx); return err == nil })

	frozen.Signal(syscall.SIGCONT)
	Eventually(t, "every report is counted again", func() bool { return failed() == "............" })
}
