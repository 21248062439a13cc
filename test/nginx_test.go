package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
	"github.com/breakerd/breakerd/pkg/client"
)

// startNginx runs the shipped file in front of two addresses.
func startNginx(t *testing.T, first, second string) Service {
	nginx, front, dir := Program(t, "nginx", "/usr/sbin/nginx"), FreeAddr(t), t.TempDir()
	site := strings.NewReplacer(wire.DefaultAddr, first, "127.0.0.1:7434", second, "127.0.0.1:8080", front).Replace(read(t, "deploy/nginx.conf"))
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		site += kind + "_temp_path " + filepath.Join(dir, kind) + ";\n"
	}
	config := write(t, dir, "nginx.conf", "daemon off; master_process off; pid nginx.pid; events {} http {\n"+site+"}")
	Command(t, nginx, "-p", dir, "-c", config, "-e", "stderr").Start()
	proxy := At(t, "http://"+front)
	proxy.HTTP.Timeout = WaitLimit
	proxy.AwaitReady()
	return proxy
}

func oneSuccess(sequence int) string {
	return fmt.Sprintf(`{"client":"12345678","sequence":%d,"breakers":[{"name":"dep","successes":1}]}`, sequence)
}

func TestNginxTakesABadReplicaOut(t *testing.T) {
	quick(t)
	for name, bad := range map[string]func(t *testing.T, storeURL string) (addr string, strike func()){
		"frozen": func(t *testing.T, storeURL string) (string, func()) {
			s := newReplica(t, "--redis", storeURL).start()
			return s.Addr, func() { s.Signal(syscall.SIGSTOP) }
		},
		"disconnected from Redis": func(t *testing.T, _ string) (string, func()) {
			own := StartRedis(t)
			return newReplica(t, "--redis", own.URL()).start().Addr, own.Kill
		},
	} {
		t.Run(name, func(t *testing.T) {
			quick(t)
			store := StartRedis(t)
			good := newReplica(t, "--redis", store.URL()).start()
			addr, strike := bad(t, store.URL())
			proxy := startNginx(t, good.Addr, addr)
			strike()
			const rounds = 10
			for i := range rounds {
				Do[wire.Receipt](proxy, "POST", "/v1/reports", oneSuccess(i+1))
			}
			// These are never sent again, so they all arrive only if the bad replica is out.
			for range rounds {
				proxy.Change("POST", "dep/outcomes", `{"outcome":"success"}`)
			}
			Equal(t, "successes", good.Peek("dep").Window.Successes, 2*rounds)
			fleet := Join(2, client.Policy{}, proxy)
			proxy.Force("dep", "open", "1h")
			for _, instance := range fleet {
				instance.AwaitState(client.Open)
			}
		})
	}
}

func TestNginxCountsNothingTwiceWhenAReplyIsLost(t *testing.T) {
	quick(t)
	for name, lose := range map[string]func(http.ResponseWriter){
		"a 503":               func(w http.ResponseWriter) { w.WriteHeader(503) },
		"a broken connection": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	} {
		for path, body := range map[string]string{"/v1/reports": oneSuccess(1), "/v1/breakers/dep/outcomes": `{"outcome":"success"}`} {
			t.Run(name+" from "+path, func(t *testing.T) {
				s := newReplica(t).start()
				// Both upstreams reach the one replica. The first POST takes effect, and its reply is lost.
				var lost atomic.Bool
				forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Addr})
				upstream := func() string {
					server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						if r.Method != "POST" || lost.Swap(true) {
							forward.ServeHTTP(w, r)
							return
						}
						forward.ServeHTTP(httptest.NewRecorder(), r)
						lose(w)
					}))
					t.Cleanup(server.Close)
					return server.Listener.Addr().String()
				}
				startNginx(t, upstream(), upstream()).Try("POST", path, body)
				Equal(t, "successes", s.Peek("dep").Window.Successes, 1)
			})
		}
	}
}

func TestNginxStillServesWhenEveryReplicaHasFailed(t *testing.T) {
	quick(t)
	store := StartRedis(t)
	a, b := newReplica(t, "--redis", store.URL()).start(), newReplica(t, "--redis", store.URL()).start()
	proxy := startNginx(t, a.Addr, b.Addr)
	proxy.Force("dep", "open", "1h")
	store.Run("CONFIG SET maxmemory 1")
	for range 3 {
		status, detail := proxy.Try("POST", "/v1/breakers/dep/permits", "")
		Contains(t, fmt.Sprint(status, detail), "503", "OOM")
	}
	Contains(t, proxy.Change("GET", "dep", "").Summary, "Forced open")
	NewInstance(t, "new", client.Policy{}, proxy.URL).AwaitState(client.Open)
}
