package lease

import (
	"testing"

	"github.com/breakerd/breakerd/internal/store"
	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestALeaseHasOneHolderWhoseStatePassesOn(t *testing.T) {
	t.Parallel()
	redis := StartRedis(t)
	newLease := func() *Lease[int, string] {
		s, err := store.Open(store.Address{URL: redis.URL()}, store.Options{})
		Must(t, err)
		t.Cleanup(func() { Must(t, s.Close()) })
		return New[int, string](s, "job")
	}
	holds := func(l *Lease[int, string]) bool {
		held, err := l.Hold(t.Context())
		Must(t, err)
		return held
	}
	a, b := newLease(), newLease()
	Equal(t, "the first holds it", holds(a), true)
	a.State, a.Status = 1, "busy"
	Must(t, a.Save(t.Context()))
	Equal(t, "the second holds it", holds(b), false)
	Equal(t, "the status that the second sees", b.Status, "busy")

	redis.Run("FLUSHALL")
	Equal(t, "after a wipe, the second holds it", holds(b), false)
	Equal(t, "after a wipe, the first holds it", holds(a), true)
	Must(t, a.Save(t.Context()))

	// The first stalls until its hold has lapsed.
	redis.Run("HSET breakerd:default:duty:job held_until 1")
	Equal(t, "the second takes over", holds(b), true)
	Equal(t, "the state that it finds", b.State, 1)
	a.State = 2
	Equal(t, "the first's late write", a.Save(t.Context()), ErrLost)

	b.Leave(t.Context())
	Equal(t, "the first takes over at once", holds(a), true)
	Equal(t, "the state that it finds", a.State, 1)
}
