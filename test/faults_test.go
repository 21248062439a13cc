package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

const (
	asStarted = "[open half_open open closed]"
	wiped     = "[closed closed closed closed]"
)

func standalone(t *testing.T) (*rig, *Redis) {
	store := StartRedis(t)
	return newRig(t, store.URL(), nil), store
}

func TestRedisIsKilledAndReturnsEmpty(t *testing.T) {
	quick(t)
	r, store := standalone(t)
	store.Kill()
	r.rideOut()
	store.Start()
	r.finish()
	Equal(t, "stored states", r.stored(), wiped)
}

func TestRedisIsFrozen(t *testing.T) {
	quick(t)
	r, store := standalone(t)
	store.Signal(syscall.SIGSTOP)
	status, detail := r.replicas[0].Try("PUT", "/v1/breakers/open/override", `{"state":"closed","reason":"too late"}`)
	refused := time.Now()
	Contains(t, fmt.Sprint(status, detail), "503", "within 3s")
	r.rideOut()
	Eventually(t, "that override is too late to act", func() bool { return time.Since(refused) > 3*time.Second })
	if goroutines := r.replicas[0].Metric("go_goroutines"); goroutines < 0 || goroutines > 100 {
		t.Errorf("a replica has %v goroutines", goroutines)
	}
	store.Signal(syscall.SIGCONT)
	r.finish()
	Equal(t, "stored states", r.stored(), asStarted)
}

func TestRedisRestartsFromAnOldDump(t *testing.T) {
	quick(t)
	r, store := standalone(t)
	store.Run("SAVE")
	r.moveOn()
	store.Kill()
	store.Start()
	r.finish()
	Equal(t, "stored states", r.stored(), asStarted)
}

func TestRedisIsFlushed(t *testing.T) {
	quick(t)
	for command, want := range map[string]string{"FLUSHALL": wiped, "SCRIPT FLUSH": asStarted} {
		t.Run(command, func(t *testing.T) {
			r, store := standalone(t)
			store.Run(command)
			r.finish()
			Equal(t, "stored states", r.stored(), want)
		})
	}
}

func TestRedisRunsOutOfMemory(t *testing.T) {
	quick(t)
	r, store := standalone(t)
	store.Run("CONFIG SET maxmemory 1")
	status, detail := r.replicas[0].Try("PUT", "/v1/breakers/open/override", `{"state":"closed","reason":"no room"}`)
	Equal(t, "status of an override", status, 503)
	Contains(t, detail, "OOM")
	r.rideOut()
	store.Run("CONFIG SET maxmemory 0")
	r.finish()
	Equal(t, "stored states", r.stored(), asStarted)
}

func TestEveryReplicaIsLost(t *testing.T) {
	quick(t)
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			quick(t)
			r, _ := standalone(t)
			for _, s := range r.replicas {
				s.Signal(signal)
			}
			r.rideOut()
			for _, s := range r.replicas {
				if signal == syscall.SIGSTOP {
					s.Signal(syscall.SIGCONT)
				} else {
					s.Start()
				}
			}
			r.finish()
			Equal(t, "stored states", r.stored(), asStarted)
		})
	}
}

func TestOneReplicaIsLost(t *testing.T) {
	onlyLong(t)
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			r, _ := standalone(t)
			r.replicas[1].Signal(signal)
			r.replicas[1] = r.replicas[0]
			r.finish()
		})
	}
}

func TestReplicasRestartInTurn(t *testing.T) {
	quick(t)
	r, _ := standalone(t)
	for _, s := range r.replicas {
		s.Signal(syscall.SIGTERM)
		Equal(t, "exit code", s.Wait(), 0)
		r.load(100)
		s.start()
	}
	r.converge()
	Equal(t, "stored states", r.stored(), asStarted)
	r.replicas[0].Await("dep", "has every healthy call", func(b protocol.Breaker) bool {
		var successes int64
		for _, point := range b.Timeline {
			successes += point.Successes
		}
		return successes == r.healthy.Load()
	})
}

func TestSentinelFailsOver(t *testing.T) {
	quick(t)
	for name, signal := range map[string]syscall.Signal{"master killed": syscall.SIGKILL, "master frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			if signal == syscall.SIGKILL {
				onlyLong(t)
			}
			url, master, standby := StartSentinel(t)
			r := newRig(t, url, nil)
			master.Run("WAIT 1 0")
			// The standby falls behind, so its promotion takes the store back in time.
			standby.Run("CONFIG SET masterauth wrong")
			master.Run("CLIENT KILL TYPE replica")
			r.moveOn()
			master.Signal(signal)
			Eventually(t, "the standby is promoted", func() bool { return standby.Says("ROLE", "master") })
			r.finish()
			Equal(t, "stored states", r.stored(), asStarted)
		})
	}
}

func TestAClusterLosesAMaster(t *testing.T) {
	onlyLong(t)
	for i := range 3 {
		t.Run(fmt.Sprint("master ", i), func(t *testing.T) {
			url, nodes := StartCluster(t, true)
			r := newRig(t, url, nil)
			nodes[i].Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}[random(i).IntN(2)])
			Eventually(t, "its replica is promoted", func() bool { return nodes[i+3].Says("ROLE", "master") })
			for _, node := range slices.Delete(nodes, i, i+1) {
				Eventually(t, "the cluster is up", func() bool { return node.Says("CLUSTER INFO", "cluster_state:ok") })
			}
			r.finish()
			Equal(t, "stored states", r.stored(), asStarted)
		})
	}
}

func TestTheOtherShardsOfAClusterCarryOnWhileOneIsFrozen(t *testing.T) {
	quick(t)
	url, nodes := StartCluster(t, false)
	for _, node := range nodes { // or the others would soon refuse everything
		node.Run("CONFIG SET cluster-node-timeout 600000")
	}
	s := newReplica(t, "--redis", url).start()
	s.AwaitReady()
	const breakers = 12
	for i := range breakers {
		s.Trip(fmt.Sprint("dep-", i), "1h")
	}
	keys := func(node *Redis, pattern string) []string {
		return node.Keys(t.Context(), "breakerd:default:"+pattern).Val()
	}
	frozen := slices.IndexFunc(nodes, func(node *Redis) bool { return len(keys(node, "meta"))+len(keys(node, "index")) == 0 })
	lost, kept := len(keys(nodes[frozen], "b:*")), strings.TrimPrefix(keys(nodes[(frozen+1)%3], "b:*")[0], "breakerd:default:b:")
	nodes[frozen].Signal(syscall.SIGSTOP)

	for _, query := range []string{"", "?state=open", "?order=worst"} {
		list := Do[protocol.List](s.Service, "GET", "/v1/breakers"+query, "")
		Equal(t, "rows, and breakers unread"+query, fmt.Sprint(len(list.Breakers), list.Unread), fmt.Sprint(breakers-lost, lost))
	}
	Contains(t, Do[protocol.List](s.Service, "GET", "/v1/breakers?order=worst", "").Headline.Text, fmt.Sprint(lost, " breakers could not be read"))
	s.Force(kept, "closed", "1h")
	Eventually(t, "the metrics have the change", func() bool { return s.Metric(`circuit_breaker_forced{name="`+kept+`"}`) == 1 })
	NewInstance(t, "web", adaptive, s.URL).AwaitConnected(true)
}

func TestAClusterIsResharded(t *testing.T) {
	quick(t)
	url, nodes := StartCluster(t, false)
	r := newRig(t, url, nil)
	var keys [3][]string
	for i, node := range nodes {
		keys[i] = node.Keys(t.Context(), "*").Val()
	}
	for i, from := range nodes {
		for _, key := range keys[i] {
			moveSlot(r, key, from, nodes[(i+1)%3], nodes)
		}
	}
	r.finish()
	Equal(t, "stored states", r.stored(), asStarted)
	Equal(t, "the list", fmt.Sprint(names(Do[protocol.List](r.replicas[1].Service, "GET", "/v1/breakers", ""))), "[adaptive adaptive-dead canary dead dep forced half late open]")
}

// moveSlot migrates a key's slot, with calls going on at each stage.
func moveSlot(r *rig, key string, from, to *Redis, nodes []*Redis) {
	ctx := r.Context()
	setSlot := fmt.Sprint("CLUSTER SETSLOT ", from.ClusterKeySlot(ctx, key).Val())
	toID := to.ClusterMyID(ctx).Val()
	to.Run(setSlot + " IMPORTING " + from.ClusterMyID(ctx).Val())
	from.Run(setSlot + " MIGRATING " + toID)
	r.load(40)
	from.Run("MIGRATE 127.0.0.1 " + Port(to.Addr) + " " + key + " 0 5000")
	r.load(40)
	for _, node := range append([]*Redis{to}, nodes...) {
		node.Run(setSlot + " NODE " + toID)
	}
}
