package testenv

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Redis is a private redis-server, or the program named by TEST_REDIS_SERVER.
type Redis struct {
	*Process
	*redis.Client
	Addr, Dir string
}

// NewRedis prepares a server with some lines of configuration, without starting it.
func NewRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	program := Program(t, cmp.Or(os.Getenv("TEST_REDIS_SERVER"), "redis-server"))
	r := &Redis{Addr: FreeAddr(t), Dir: t.TempDir()}
	base := []string{"bind 127.0.0.1", "port " + Port(r.Addr), "dir " + r.Dir}
	argv := []string{program, filepath.Join(r.Dir, "redis.conf")}
	if len(config) > 0 && strings.HasPrefix(config[0], "sentinel ") {
		argv = append(argv, "--sentinel")
	} else {
		base = append(base, `save ""`, "repl-diskless-sync-delay 0")
	}
	Must(t, os.WriteFile(argv[1], []byte(strings.Join(append(base, config...), "\n")), 0o600))
	r.Process = Command(t, argv...)
	r.Client = redis.NewClient(&redis.Options{Addr: r.Addr, Protocol: 2})
	t.Cleanup(func() { _ = r.Close() })
	return r
}

// StartRedis starts a server with some lines of configuration.
func StartRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	return NewRedis(t, config...).Start()
}

// Start starts the server, or starts it again, and waits until it listens.
func (r *Redis) Start() *Redis {
	r.t.Helper()
	r.Process.Start()
	Eventually(r.t, "Redis listens", func() bool { return Listening(r.Addr) })
	return r
}

// URL returns the server's URL.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Stat reads a number from INFO.
func (r *Redis) Stat(section, field string) float64 {
	r.t.Helper()
	value, err := strconv.ParseFloat(r.InfoMap(context.Background(), strings.ToLower(section)).Item(section, field), 64)
	Must(r.t, err)
	return value
}

// Says reports whether the reply to a command holds the given text.
func (r *Redis) Says(command, text string) bool {
	return strings.Contains(fmt.Sprint(r.Do(context.Background(), words(command)...).Val()), text)
}

// Run runs a command whose arguments hold no spaces.
func (r *Redis) Run(command string) {
	r.t.Helper()
	Must(r.t, r.Do(context.Background(), words(command)...).Err())
}

func words(command string) []any {
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	return args
}

// Follow makes r a replica of master, and waits until it has caught up.
func (r *Redis) Follow(master *Redis) {
	r.t.Helper()
	r.Run("REPLICAOF 127.0.0.1 " + Port(master.Addr))
	Eventually(r.t, "the replica is in sync", func() bool { return r.Says("INFO replication", "master_link_status:up") })
}

// StartCluster starts a Redis Cluster of three masters. With replicas set,
// nodes 3, 4 and 5 follow them.
func StartCluster(t testing.TB, replicas bool) (url string, nodes []*Redis) {
	t.Helper()
	count := 3
	if replicas {
		count = 6
	}
	for i := range count {
		bus := Port(FreeAddr(t))
		node := StartRedis(t, "cluster-enabled yes", "cluster-node-timeout 1500", "cluster-port "+bus)
		node.Run(fmt.Sprint("CLUSTER SET-CONFIG-EPOCH ", i+1))
		if i < 3 {
			node.Run(fmt.Sprint("CLUSTER ADDSLOTSRANGE ", i*16384/3, " ", (i+1)*16384/3-1))
		}
		for _, earlier := range nodes {
			earlier.Run("CLUSTER MEET 127.0.0.1 " + Port(node.Addr) + " " + bus)
		}
		nodes = append(nodes, node)
	}
	for i, node := range nodes[3:] {
		master := nodes[i].ClusterMyID(context.Background()).Val()
		Eventually(t, "a replica knows its master", func() bool { return node.ClusterReplicate(context.Background(), master).Err() == nil })
	}
	for i, node := range nodes {
		Eventually(t, "the cluster is up", func() bool {
			return node.Says("CLUSTER INFO", "cluster_state:ok") && (i < 3 || node.Says("INFO replication", "master_link_status:up")) &&
				strings.Count(node.ClusterNodes(context.Background()).Val(), "slave") == count-3
		})
	}
	return "redis+cluster://" + nodes[0].Addr + "?addr=" + nodes[1].Addr + "&addr=" + nodes[2].Addr, nodes
}

// StartSentinel starts a master, its replica, and a Sentinel that watches them.
func StartSentinel(t testing.TB) (url string, master, replica *Redis) {
	t.Helper()
	master, replica = StartRedis(t), StartRedis(t)
	replica.Follow(master)
	sentinel := StartRedis(t, "sentinel monitor main 127.0.0.1 "+Port(master.Addr)+" 1",
		"sentinel down-after-milliseconds main 1500", "sentinel failover-timeout main 3000")
	Eventually(t, "the Sentinel knows the replica", func() bool { return sentinel.Says("SENTINEL REPLICAS main", "master-link-status ok") })
	return "redis+sentinel://" + sentinel.Addr + "/main", master, replica
}
