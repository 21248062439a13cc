package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/alicebob/miniredis/v2"
	"github.com/rs/zerolog"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// hop is the proxies on one leg of the path.
type hop struct {
	*testing.T
	proxies []*toxiproxy.Proxy
}

func (h *hop) proxy(upstream string) string {
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "hop", FreeAddr(h), upstream)
	Must(h, proxy.Start())
	h.Cleanup(proxy.Stop)
	h.proxies = append(h.proxies, proxy)
	return proxy.Listen
}

// spoil adds a toxic in each direction given; with none, it cuts the hop.
func (h *hop) spoil(toxic string, directions ...string) (heal func()) {
	for _, proxy := range h.proxies {
		if len(directions) == 0 {
			proxy.Stop()
		}
		for _, direction := range directions {
			_, err := proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"stream":%q,%s}`, direction, toxic)))
			Must(h, err)
		}
	}
	return func() {
		for _, proxy := range h.proxies {
			if proxy.Toxics.ResetToxics(h.Context()); len(directions) == 0 {
				Must(h, proxy.Start())
			}
		}
	}
}

func TestTheNetworkFails(t *testing.T) {
	quick(t)
	const swallow = `"type":"timeout","attributes":{"timeout":0}`
	for _, fault := range []struct {
		name, toxic string
		directions  []string
		total       bool
	}{
		{"black hole", swallow, []string{"upstream", "downstream"}, true},
		{"lost replies", swallow, []string{"downstream"}, true},
		{"cut", "", nil, true},
		{"latency", `"type":"latency","attributes":{"latency":400,"jitter":300}`, []string{"downstream"}, false},
	} {
		for _, leg := range []string{"to the service", "to Redis"} {
			t.Run(fault.name+" "+leg, func(t *testing.T) {
				if quick(t); fault.name != "black hole" {
					onlyLong(t)
				}
				h, store := &hop{T: t}, StartRedis(t)
				var r *rig
				if leg == "to Redis" {
					r = newRig(t, "redis://"+h.proxy(store.Addr), nil)
				} else {
					r = newRig(t, store.URL(), h.proxy)
				}
				heal := h.spoil(fault.toxic, fault.directions...)
				if fault.total {
					r.rideOut()
				} else {
					r.load(3000)
				}
				heal()
				r.finish()
				Equal(t, "stored states", r.stored(), asStarted)
			})
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// loseOneReply relays to upstream, but hangs up in place of the reply to the
// first request that matches. It counts the requests that do.
func loseOneReply(t *testing.T, upstream string, request *regexp.Regexp, matched *atomic.Int64) (addr string) {
	listener, err := net.Listen("tcp", FreeAddr(t))
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(near, far net.Conn) {
		defer near.Close()
		var doomed atomic.Bool
		go func() {
			defer far.Close()
			_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
				doomed.CompareAndSwap(false, request.Match(p) && matched.Add(1) == 1)
				return far.Write(p)
			}), near)
		}()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if doomed.Load() {
				return 0, io.ErrClosedPipe
			}
			return near.Write(p)
		}), far)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", upstream); err == nil {
				go relay(near, far)
			}
		}
	}()
	return listener.Addr().String()
}

func TestALostReplyCountsNothingTwice(t *testing.T) {
	quick(t)
	var firstHop, secondHop atomic.Int64
	s := newReplica(t, "--redis", "redis://"+loseOneReply(t, StartRedis(t).Addr, regexp.MustCompile(`"failures":[1-9]`), &secondHop)).start()
	only := Join(1, client.Policy{Window: time.Hour}, At(t, "http://"+loseOneReply(t, s.Addr, regexp.MustCompile(`"failures":`), &firstHop)))[0]
	for range 3 {
		Equal(t, "error", only.Return(ErrDown), ErrDown)
	}
	Eventually(t, "both hops resend", func() bool { return firstHop.Load() >= 2 && secondHop.Load() >= 3 })
	Must(t, only.Return(nil))
	b := s.Await("dep", "has the last call", func(b protocol.Breaker) bool { return b.Window.Successes == 1 })
	Equal(t, "failures", b.Window.Failures, 3)
}

func TestFailuresFromWhileDisconnectedOpenNothingLater(t *testing.T) {
	quick(t)
	s, h := newReplica(t).start(), &hop{T: t}
	only := Join(1, client.Policy{Window: time.Hour}, At(t, "http://"+h.proxy(s.Addr)))[0]
	heal := h.spoil("")
	failed := time.Now()
	for range 100 {
		_ = only.Return(ErrDown)
	}
	only.AwaitConnected(false)
	Eventually(t, "the failures are old", func() bool { return time.Since(failed) > wire.LateAfter })
	heal()
	b := s.Await("dep", "hears from the client again", func(b protocol.Breaker) bool {
		_ = only.Return(nil)
		return b.Window.Refused > 0
	})
	Equal(t, "state and failures", fmt.Sprint(b.State, " ", b.Window.Failures), "closed 0")
}

// Only differences between clocks can matter, so moving the store's stands for moving the hosts'.
func TestHostClocksDoNotMatter(t *testing.T) {
	quick(t)
	for _, skew := range []time.Duration{time.Hour, -time.Hour} {
		store := miniredis.RunT(t)
		store.SetTime(time.Now().Add(skew))
		go func() {
			for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
				store.SetTime(time.Now().Add(skew))
			}
		}()
		s := newReplica(t, "--redis", "redis://"+store.Addr()).start()
		only := Join(1, client.Policy{FailureCount: 1, Cooldown: 10 * time.Minute, JitterPercent: client.Off}, s.Service)[0]
		_ = only.Return(ErrDown)
		b := s.AwaitState("dep", state.Open)
		Equal(t, "the store's skew", time.Until(b.Now).Round(time.Hour), skew)
		Eventually(t, "the fleet's circuit refuses", func() bool { return Reason(only.Return(nil)) == client.ReasonOpen })
		var refusal *client.RefusedError
		Equal(t, "a refusal", errors.As(only.Return(nil), &refusal), true)
		Equal(t, "cooldown", refusal.RetryAfter().Round(2*time.Minute), 10*time.Minute)
		s.Force("dep", "open", "100ms")
		only.AwaitState(client.HalfOpen)
		s.AwaitState("dep", state.HalfOpen)
	}
}
