package test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestAKillLosesNothingThatWasAcknowledged(t *testing.T) {
	quick(t)
	s := newReplica(t).start()
	var acknowledged atomic.Int64
	for round := range size(3, 40) {
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			for status := 200; status == 200; {
				n := acknowledged.Load()
				route, body := "override", `{"state":"open","reason":"kept","actor":"on-call","duration":"1h"}`
				if n%2 == 1 {
					route, body = "policy", `{"probes":7}`
				}
				if status, _ = s.Try("PUT", fmt.Sprint("/v1/breakers/b", n/2, "/", route, "?create=true"), body); status == 200 {
					acknowledged.Add(1)
				}
			}
		}()
		target := acknowledged.Load() + 1 + random(round).Int64N(10)
		Eventually(t, "some changes are acknowledged", func() bool { return acknowledged.Load() >= target })
		s.Kill()
		<-stopped
		s.start()
		for n := range acknowledged.Load() {
			b := s.Change("GET", fmt.Sprint("b", n/2), "")
			if n%2 == 0 {
				Contains(t, b.Summary, "Forced open by on-call", "kept", "It ends in")
			} else {
				Equal(t, "probes", state.Resolve(b.Policy)[state.Probes], 7)
			}
		}
	}
}

func TestADataDirectoryInUseOrDamagedIsRefusedAndLeftAlone(t *testing.T) {
	quick(t)
	dir := t.TempDir()
	first, second := newReplica(t, "--data-dir", dir).start(), newReplica(t, "--data-dir", dir)
	first.Force("dep", "open", "forever")
	Equal(t, "exit code", second.Start().Wait(), 1)
	Contains(t, second.String(), "another breakerd is using")
	first.Kill()

	path := filepath.Join(dir, "default.json")
	whole, err := os.ReadFile(path)
	Must(t, err)
	for content, message := range map[string]string{
		string(whole[:len(whole)/2]): "damaged", "": "damaged", "{}": "damaged", `{"format":3}`: "upgrade breakerd",
		`{"format":1,"breakers":{"dep":{"override":{"state":"ajar"}}}}`: "the override of dep",
	} {
		Must(t, os.WriteFile(path, []byte(content), 0o600))
		s := newReplica(t, "--data-dir", dir)
		Equal(t, "exit code", s.Start().Wait(), 1)
		Contains(t, s.String(), path, message)
		after, _ := os.ReadFile(path)
		Equal(t, "the file", string(after), content)
	}
}
