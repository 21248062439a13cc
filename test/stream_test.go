package test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// send opens a connection and writes the start of a request.
func send(t *testing.T, addr, text string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	Must(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = conn.Write([]byte(text))
	Must(t, err)
	return conn
}

const watchRequest = "GET /v1/watch HTTP/1.1\r\nHost: localhost\r\n\r\n"

func TestAStalledReaderIsDroppedAndSlowsNobody(t *testing.T) {
	quick(t)
	path := filepath.Join(t.TempDir(), "breakerd.yaml")
	Must(t, os.WriteFile(path, []byte("policies: {}"), 0o600))
	s := newReplica(t, "--redis", StartRedis(t).URL(), "--config", path).start()
	healthy := Join(1, client.Policy{}, s.Service)[0]
	send(t, s.Addr, watchRequest)
	Eventually(t, "both streams are open", func() bool { return s.Metric("breakerd_streams") == 2 })

	// Each change of the file sends every reader a large snapshot, which soon fills a socket.
	var policies strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&policies, "  %s%d: {probes: 2}\n", strings.Repeat("x", 190), i)
	}
	round := 0
	Eventually(t, "the stalled reader is dropped", func() bool {
		if round++; round < 40 {
			Must(t, os.WriteFile(path, fmt.Appendf(nil, "policies:\n%s  round%d: {}", &policies, round), 0o600))
			status, _ := s.Try("POST", "/-/reload", "")
			Equal(t, "status of a reload", status, 200)
			to := []client.State{client.Open, client.Closed}[round%2]
			s.Force("dep", string(to), "1h")
			healthy.AwaitState(to)
		}
		return s.Metric("breakerd_streams") == 1
	})
	s.Force("dep", "open", "1h")
	healthy.AwaitState(client.Open)
}

func TestAThousandReconnectsDoNotReachRedis(t *testing.T) {
	quick(t)
	store := StartRedis(t)
	s := newReplica(t, "--redis", store.URL()).start()
	s.Force("dep", "open", "1h")
	Eventually(t, "the replica has the override", func() bool { return s.Metric(`circuit_breaker_forced{name="dep"}`) == 1 })
	store.Run("CONFIG RESETSTAT")
	var readers sync.WaitGroup
	for range 1000 {
		lines := bufio.NewScanner(send(t, s.Addr, watchRequest))
		readers.Go(func() {
			for lines.Scan() && !strings.HasPrefix(lines.Text(), "data:") {
				continue
			}
			if !strings.Contains(lines.Text(), `"name":"dep"`) {
				t.Errorf("a snapshot is %q", lines.Text())
			}
		})
	}
	readers.Wait()
	// A replica's own heartbeat and audit are about ten commands a second.
	if commands := store.Stat("Stats", "total_commands_processed"); commands > 400 {
		t.Errorf("Redis ran %v commands", commands)
	}
}

func TestAMissedPublishIsRepaired(t *testing.T) {
	quick(t)
	store := StartRedis(t)
	only := Join(1, client.Policy{}, OnRedis(t, store.URL()).Service)[0]
	// A change made in another namespace and moved in is one whose publish never arrived.
	newReplica(t, "--redis", store.URL(), "--namespace", "other").start().Force("dep", "open", "1h")
	store.Run("COPY breakerd:other:b:dep breakerd:default:b:dep REPLACE")
	only.AwaitState(client.Open)
	store.Run("DEL breakerd:default:b:dep")
	only.AwaitState(client.Closed)
}

// One shard of a cluster can go back in time while the feed stays up.
func TestAClientFollowsOneBreakerBackInTime(t *testing.T) {
	quick(t)
	store := StartRedis(t)
	s := OnRedis(t, store.URL())
	only := Join(1, client.Policy{}, s.Service)[0]
	s.Force("dep", "open", "1h")
	only.AwaitState(client.Open)
	store.Run("COPY breakerd:default:b:dep saved")
	s.Change("DELETE", "dep/override", "")
	s.Change("POST", "dep/reset", "")
	only.AwaitState(client.Closed)
	store.Run("COPY saved breakerd:default:b:dep REPLACE")
	only.AwaitState(client.Open)
}
