package test

import (
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

type losses struct{ wipes, overrides, liveEdits float64 }

func lossesOf(s *Replica) losses {
	return losses{s.Metric("breakerd_store_wipes_total"), s.Metric("breakerd_overrides_lost_total"), s.Metric("breakerd_live_edits_lost_total")}
}

func awaitForced(s *Replica, name string) {
	Eventually(s.T, "the replica holds the override", func() bool { return s.Metric(`circuit_breaker_forced{name="`+name+`"}`) == 1 })
}

func TestEachOverrideAndLiveEditThatRedisLosesIsNamed(t *testing.T) {
	quick(t)
	restart := func(r *Redis) { r.Kill(); r.Start() }
	for name, fault := range map[string]struct {
		strike    func(*Redis)
		saveFirst bool
		wipes     float64
	}{
		"flushed":         {strike: func(r *Redis) { r.Run("FLUSHALL") }, wipes: 1},
		"restarted empty": {strike: restart, wipes: 1},
		"an old dump":     {strike: restart, saveFirst: true},
		"evicted":         {strike: func(r *Redis) { r.Run("DEL breakerd:default:b:dep breakerd:default:b:mail") }},
	} {
		t.Run(name, func(t *testing.T) {
			quick(t)
			store := StartRedis(t)
			s := OnRedis(t, store.URL())
			// Its reports make the breaker anew, which may be sooner than the replica finds it gone.
			only := Join(1, client.Policy{MinCalls: 5}, s.Service)[0]
			if fault.saveFirst {
				store.Run("SAVE")
			}
			s.Change("PATCH", "mail/policy?create=true", `{"probes":7}`)
			s.Force("mail", "closed", "forever")
			s.Force("dep", "open", "1h")
			only.AwaitState(client.Open)

			fault.strike(store)
			Eventually(t, "the losses are counted", func() bool {
				_ = only.Return(nil)
				return lossesOf(s) == losses{wipes: fault.wipes, overrides: 2, liveEdits: 1}
			})
			Contains(t, s.Log.String(),
				`level=ERROR msg="the store has lost an override; set it again" breaker=dep forced=open left=`,
				`level=ERROR msg="the store has lost an override; set it again" breaker=mail forced=closed left=forever`,
				`level=ERROR msg="the store has lost a live edit; make it again" breaker=mail policy="{\"probes\":7}"`)
			Equal(t, "lines about a wipe", float64(strings.Count(s.Log.String(), "lost its data")), fault.wipes)
		})
	}
}

func TestWhatOperatorsEndIsNoLoss(t *testing.T) {
	quick(t)
	store := StartRedis(t)
	s, other := OnRedis(t, store.URL()), OnRedis(t, store.URL())
	for range 20 {
		other.Force("dep", "open", "1h")
		other.Force("dep", "closed", "1h")
		other.Change("PUT", "dep/policy", `{"probes":2}`)
		other.Change("PUT", "dep/policy", `{"probes":3}`)
		other.Change("DELETE", "dep/override", "")
		other.Change("DELETE", "dep", "")
	}
	other.Force("kept", "open", "1h")
	other.Change("PUT", "kept/policy", `{"probes":2}`)
	other.Change("DELETE", "kept/policy", "")
	other.Change("DELETE", "kept/override", "")
	other.Force("brief", "open", "1ms")

	// A real loss, found after all those, shows that they have been judged.
	other.Force("last", "open", "1h")
	awaitForced(s, "last")
	store.Run("DEL breakerd:default:b:last")
	Eventually(t, "the real loss is named", func() bool { return strings.Contains(s.Log.String(), "breaker=last") })
	Equal(t, "losses", lossesOf(s), losses{overrides: 1})
}

func TestARedisThatComesUpUnusableIsNamedInTheLog(t *testing.T) {
	quick(t)
	store := NewRedis(t, "databases 1")
	s := OnRedis(t, store.URL()+"/3")
	Eventually(t, "the outage is logged", func() bool { return strings.Contains(s.Log.String(), "not answering") })
	store.Start()
	Eventually(t, "the new cause is logged", func() bool { return strings.Contains(s.Log.String(), "no database 3") })

	restarted := newReplica(t, "--redis", store.URL()+"/3")
	Equal(t, "exit code", restarted.Start().Wait(), 1)
	Contains(t, restarted.String(), "no database 3")
}
