package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

func TestAStoreThatTakesNoWritesIsStillReadAndObeyed(t *testing.T) {
	quick(t)
	for name, fault := range map[string]struct{ begin, end, code string }{
		"full":      {"CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "OOM"},
		"a replica": {"REPLICAOF 127.0.0.1 " + Port(FreeAddr(t)), "REPLICAOF NO ONE", "READONLY"},
	} {
		t.Run(name, func(t *testing.T) {
			quick(t)
			store := StartRedis(t)
			early := OnRedis(t, store.URL())
			early.Force("dep", "open", "1h")
			store.Run("ZADD breakerd:default:index 0 expired")
			store.Run(fault.begin)
			late := OnRedis(t, store.URL())

			for _, s := range []*Replica{early, late} {
				Eventually(t, "the replica knows", func() bool { return s.Metric("breakerd_store_read_only") == 1 })
				Equal(t, "store_up", s.Metric("breakerd_store_up"), 0)
				Equal(t, "the override's series", s.Metric(`circuit_breaker_forced{name="dep"}`), 1)
				Equal(t, "log lines", strings.Count(s.Log.String(), "level=ERROR msg=\"the store"), 1)
				Contains(t, s.Log.String(), "takes no writes", fault.code)
				s.AwaitReady()
				Equal(t, "store_read_only", Do[protocol.Status](s.Service, "GET", "/v1/status", "").StoreReadOnly, true)
				Contains(t, run(t, "", nil, binary, "show", "dep", "--server", s.URL), "Forced open")
				Equal(t, "the history", s.Causes("dep"), "forced")

				started := NewInstance(t, "new", client.Policy{}, s.URL)
				Eventually(t, "a new client obeys", func() bool { return Reason(started.Return(nil)) == client.ReasonForcedOpen })
				Eventually(t, "it says why it is disconnected", func() bool { return strings.Contains(fmt.Sprint(started.Client.Status().Err), "takes no writes") })
			}
			status, detail := late.Try("DELETE", "/v1/breakers/dep/override", "")
			Contains(t, fmt.Sprint(status, detail), "503", "takes no writes", fault.code)
			Equal(t, "the refusal is in doubt", strings.Contains(detail, "may have been made"), false)

			only := NewInstance(t, "new", client.Policy{}, late.URL)
			only.AwaitState(client.Open)
			store.Run(fault.end)
			only.AwaitConnected(true)
			late.Change("DELETE", "dep/override", "")
			only.AwaitState(client.HalfOpen)
			Equal(t, "store_read_only", late.Metric("breakerd_store_read_only"), 0)
		})
	}
}

func TestAnOverrideEndsOnTimeThoughTheStoreCannotRecordIt(t *testing.T) {
	quick(t)
	store := StartRedis(t)
	first := OnRedis(t, store.URL())
	first.Force("dep", "open", "1h")
	first.Force("forever", "open", "forever")
	first.Stop()
	// Ending it here, rather than waiting, leaves no race with the fault.
	store.Run("HSET breakerd:default:b:dep ends_at 1")
	store.Run("CONFIG SET maxmemory 1")

	s := OnRedis(t, store.URL())
	Equal(t, "the state shown", s.Change("GET", "dep", "").State, state.HalfOpen)
	Equal(t, "the state listed", Do[protocol.List](s.Service, "GET", "/v1/breakers?match=dep", "").Breakers[0].State, state.HalfOpen)
	only := NewInstance(t, "new", client.Policy{}, s.URL)
	Eventually(t, "the client has the snapshot", func() bool { return stateOf(only, "forever") == state.Open })
	Eventually(t, "a call goes through", func() bool { return only.Return(nil) == nil })

	Must(t, only.Client.Close())

	// Asking again without a pause would make it thousands of scripts between two audits.
	for range 2 {
		store.Run("CONFIG RESETSTAT")
		Eventually(t, "an audit comes", func() bool { return store.Says("INFO commandstats", "cmdstat_zrangebylex") })
	}
	var scripts int
	_, _ = fmt.Sscanf(store.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%d", &scripts)
	if scripts > 100 {
		t.Errorf("Redis ran %d scripts", scripts)
	}
	store.Run("CONFIG SET maxmemory 0")
	Eventually(t, "the replica records the end by itself", func() bool { return strings.Contains(s.Log.String(), "cause=override_expired") })
}
