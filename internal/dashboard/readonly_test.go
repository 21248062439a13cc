package dashboard_test

import (
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

func TestAStoreThatTakesNoWritesIsListedUnderABanner(t *testing.T) {
	store := StartRedis(t)
	s := OnRedis(t, store.URL())
	s.Force("dep", "open", "1h")
	store.Run("CONFIG SET maxmemory 1")
	Eventually(t, "the replica knows", func() bool { return s.Metric("breakerd_store_read_only") == 1 })
	b := open(t, s.URL)
	b.sees("#banner", "The store takes no writes")
	b.lists("dep")
}
