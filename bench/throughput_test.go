package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/sony/gobreaker/v2"

	"github.com/breakerd/breakerd/bench/peers"
	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

// perSecond runs some callers back to back, and counts the calls that succeed in time.
func perSecond(callers int, call func(caller int) error) float64 {
	length := scaled(5 * time.Second)
	end := time.Now().Add(length)
	var calls atomic.Int64
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() {
			for err := call(i); time.Now().Before(end); err = call(i) {
				if err == nil {
					calls.Add(1)
				}
			}
		})
	}
	running.Wait()
	return float64(calls.Load()) / length.Seconds()
}

// sharedStore is gobreaker's store on Redis, locked with redsync as its own is.
type sharedStore struct {
	redis *redis.Client
	mutex *redsync.Mutex
}

func (s sharedStore) Lock(string) error { return s.mutex.Lock() }

func (s sharedStore) Unlock(string) error {
	_, err := s.mutex.Unlock()
	return err
}

func (s sharedStore) GetData(key string) ([]byte, error) {
	return s.redis.Get(context.Background(), key).Bytes()
}

func (s sharedStore) SetData(key string, data []byte) error {
	return s.redis.Set(context.Background(), key, data, 0).Err()
}

func BenchmarkFleetThroughput(b *testing.B) {
	const instances = 20
	r := newRig(b)
	dependency := func(context.Context) error {
		time.Sleep(10 * time.Millisecond)
		return nil
	}
	ours := r.breakers(r.clients(instances), "dep")
	var theirs [instances]*gobreaker.DistributedCircuitBreaker[struct{}]
	for i := range theirs {
		var err error
		mutex := redsync.New(goredis.NewPool(r.redis.Client)).NewMutex("lock")
		theirs[i], err = gobreaker.NewDistributedCircuitBreaker[struct{}](sharedStore{r.redis.Client, mutex}, peers.Settings())
		Must(b, err)
	}
	none := perSecond(instances, func(int) error { return dependency(b.Context()) })
	breakerd := perSecond(instances, func(i int) error { return ours[i].Do(b.Context(), dependency) })
	distributed := perSecond(instances, func(i int) error {
		_, err := theirs[i].Execute(func() (struct{}, error) { return struct{}{}, dependency(b.Context()) })
		return err
	})
	report(b, map[string]float64{"no-breaker-calls/s": none, "breakerd/no-breaker": breakerd / none, "gobreaker/no-breaker": distributed / none})
}

func BenchmarkFleetREST(b *testing.B) {
	const callers = 16
	r := newRig(b)
	post := func(route, body string) float64 {
		return perSecond(callers, func(int) error {
			if status, _ := r.Try("POST", "/v1/breakers/dep/"+route, body); status != 200 {
				return testfleet.ErrDown
			}
			return nil
		})
	}
	report(b, map[string]float64{
		"permits/s":  post("permits", `{"instance":"web"}`),
		"outcomes/s": post("outcomes", string(wire.JSON(protocol.Outcome{Instance: "web", Outcome: "success", Duration: 12}))),
	})
}
