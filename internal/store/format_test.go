package store

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

// The files in testdata/format1 are what a release stored. Never change them: a new format adds a directory.

type sample struct {
	Hashes map[string]map[string]string `json:"hashes"`
	Sets   map[string][]string          `json:"sorted_sets"`
}

func expectSampleOverrides(t *testing.T, s *Store) {
	for name, want := range map[string]string{
		"stripe:charge": fmt.Sprint("open ", startOfTime+time.Hour.Milliseconds(), " {}"),
		"search":        `closed 0 {"failure_percent":30,"backoff":1.5,"shadow":true}`,
	} {
		b, err := s.Get(t.Context(), name)
		Must(t, err)
		live, _ := json.Marshal(b.Live)
		Equal(t, name, fmt.Sprintf("%s %d %s", b.State, b.EndsAt, live), want)
		Equal(t, "note", b.Note, state.Note{Actor: "on-call", Token: "ops", Reason: "maintenance | café"})
	}
}

func TestFormat1OpensInRedis(t *testing.T) {
	onBothServers(t, func(w *world) {
		data, err := os.ReadFile("testdata/format1/redis.json")
		Must(w, err)
		var stored sample
		Must(w, json.Unmarshal(data, &stored))
		for key, fields := range stored.Hashes {
			Must(w, w.client.HSet(w.ctx, key, fields).Err())
		}
		for key, members := range stored.Sets {
			for _, member := range members {
				Must(w, w.client.ZAdd(w.ctx, key, redis.Z{Member: member}).Err())
			}
		}
		w.pass(16 * time.Second)
		_, err = w.Heartbeat(w.ctx)
		Must(w, err)
		names, err := w.AllNames(w.ctx)
		Must(w, err)
		Equal(w, "names", fmt.Sprint(names), "[dep search stripe:charge]")
		expectSampleOverrides(w.T, w.Store)

		b := w.expect(state.HalfOpen)
		Equal(w, "failures, timed calls, members, events", fmt.Sprint(b.Sum().Failures, b.Latency.Calls(), len(b.Members), len(b.History)), "20 2 1 2")
		Equal(w, "the code's ramp and the file's cooldown", fmt.Sprint(b.Policy()[state.Ramp], b.Policy()[state.Cooldown]), "5000 10000")
		w.settle("LEASE0000001", success)
		w.expect(state.Closed)

		Must(w, w.client.HSet(w.ctx, w.keys.meta(), "format", Format+1).Err())
		_, err = w.Check(w.ctx)
		ErrorContains(w, err, "upgrade breakerd")
	})
}
