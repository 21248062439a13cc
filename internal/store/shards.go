package store

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// shards keeps one node's trouble from the rest of a Cluster. go-redis would have a whole
// pipeline wait for a node that is frozen, and then fail all of it, even what had run.
type shards struct {
	cluster *redis.ClusterClient
	// stalled holds each node that has timed out, until it answers a ping. The value is set while one is out.
	stalled sync.Map // *redis.Client to *atomic.Bool
}

// send gives each node its commands in a pipeline of its own. Those of a stalled node fail at once.
func (s *shards) send(ctx context.Context, commands []redis.Cmder) {
	byNode := map[*redis.Client][]redis.Cmder{}
	for _, command := range commands {
		if node, err := s.cluster.MasterForKey(ctx, keyOf(command)); err != nil {
			command.SetErr(err)
		} else {
			byNode[node] = append(byNode[node], command)
		}
	}
	var sending sync.WaitGroup
	for node, commands := range byNode {
		sending.Go(func() { s.sendTo(ctx, node, commands) })
	}
	sending.Wait()
}

func (s *shards) sendTo(ctx context.Context, node *redis.Client, commands []redis.Cmder) {
	if pinging, stalled := s.stalled.Load(node); stalled {
		go s.ping(node, pinging.(*atomic.Bool))
		for _, command := range commands {
			command.SetErr(fmt.Errorf("the shard at %s is not answering", node.Options().Addr))
		}
		return
	}
	pipe := s.cluster.Pipeline() // it follows a slot that has moved
	_ = pipe.BatchProcess(ctx, commands...)
	_, err := pipe.Exec(ctx)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		pinging, _ := s.stalled.LoadOrStore(node, new(atomic.Bool))
		go s.ping(node, pinging.(*atomic.Bool))
	}
}

func (s *shards) ping(node *redis.Client, pinging *atomic.Bool) {
	if pinging.CompareAndSwap(false, true) {
		defer pinging.Store(false)
		// Any reply will do, as from a user who may not ping.
		if err := node.Ping(context.Background()).Err(); err == nil || errors.As(err, new(redis.Error)) {
			s.stalled.Delete(node)
		}
	}
}

// keyOf returns a command's one key, or its channel.
func keyOf(command redis.Cmder) string {
	place := 1
	if name := command.Name(); name == "eval" || name == "evalsha" {
		place = 3
	}
	return fmt.Sprint(command.Args()[place])
}
