package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// bareProxyVariable makes the benchmark's binary a proxy, so that each contender has a process of its own.
const bareProxyVariable = "BENCH_BARE_PROXY"

func init() {
	if variant := os.Getenv(bareProxyVariable); variant != "" {
		panic(bareProxy(os.Args[1], os.Args[2], variant == "pooled"))
	}
}

type bufferPool struct{ sync.Pool }

func (p *bufferPool) Get() []byte       { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *bufferPool) Put(buffer []byte) { p.Pool.Put((*[32 << 10]byte)(buffer)) }

// bareProxy keeps its connections, or it would measure only dialing. Pooled, it also reuses its buffers, as breakerd does.
func bareProxy(addr, upstream string, pooled bool) error {
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: upstream}) },
		Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
	}
	if pooled {
		proxy.BufferPool = &bufferPool{sync.Pool{New: func() any { return new([32 << 10]byte) }}}
	}
	return http.ListenAndServe(addr, proxy)
}

const nginxConfig = `daemon off; worker_processes auto; pid nginx.pid; events {}
http {
	access_log off; keepalive_requests 100000000;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	upstream dependency { server %s; keepalive 1024; keepalive_requests 100000000; }
	server { listen %s; location / { proxy_pass http://dependency; proxy_http_version 1.1; proxy_set_header Connection ""; } }
}`

// requestsPerSecond writes a request as bytes, so that the callers take little of the machine.
func requestsPerSecond(b *testing.B, addr, request string) float64 {
	const callers = 32
	var conns [callers]*bufio.ReadWriter
	for i := range conns {
		conn, err := net.Dial("tcp", addr)
		Must(b, err)
		defer conn.Close()
		conns[i] = bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	var failed sync.Once
	return perSecond(callers, func(i int) error {
		_, _ = conns[i].WriteString(request)
		_ = conns[i].Flush() // the read fails too
		response, err := http.ReadResponse(conns[i].Reader, nil)
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
				err = errors.New(response.Status)
			}
		}
		if err != nil {
			failed.Do(func() { b.Error(err) })
		}
		return err
	})
}

// BenchmarkProxy has 32 callers fetch 1 KB, or send it and get it back, through each proxy in turn.
// Each ratio is the median of its rounds. breakerd has two upstreams and a service on Redis.
func BenchmarkProxy(b *testing.B) {
	kilobyte := make([]byte, 1024)
	dependency := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = w.Write(kilobyte)
	}))
	defer dependency.Close()
	upstream, dir := dependency.Listener.Addr().String(), b.TempDir()
	addrs := map[string]string{"breakerd": FreeAddr(b), "bare": FreeAddr(b), "pooled": FreeAddr(b), "nginx": FreeAddr(b)}
	Command(b, binary, "proxy", "--server", newRig(b).URL, "--listen", addrs["breakerd"],
		"--upstream", "east="+dependency.URL, "--upstream", "west="+dependency.URL).Start()
	for _, variant := range []string{"bare", "pooled"} {
		process := Command(b, os.Args[0], addrs[variant], upstream)
		process.Env = []string{bareProxyVariable + "=" + variant}
		process.Start()
	}
	config := filepath.Join(dir, "nginx.conf")
	Must(b, os.WriteFile(config, fmt.Appendf(nil, nginxConfig, upstream, addrs["nginx"]), 0o600))
	Command(b, Program(b, "nginx", "/usr/sbin/nginx"), "-p", dir, "-c", config, "-e", "stderr").Start()
	for name, addr := range addrs {
		Eventually(b, name+" listens", func() bool { return Listening(addr) })
	}

	for _, kind := range [][2]string{
		{"GET", "GET /items?page=2 HTTP/1.1\r\nHost: proxy\r\nAccept: */*\r\n\r\n"},
		{"POST", "POST /items HTTP/1.1\r\nHost: proxy\r\nContent-Length: 1024\r\n\r\n" + string(kilobyte)},
	} {
		b.Run(kind[0], func(b *testing.B) {
			rounds := map[string][]float64{}
			for range max(1, scaled(5)) {
				rates := map[string]float64{}
				for name, addr := range addrs { // in a new order each time
					rates[name] = requestsPerSecond(b, addr, kind[1])
				}
				for name, rate := range rates {
					unit, value := "breakerd/"+name, rates["breakerd"]/rate
					if name == "breakerd" {
						unit, value = "breakerd-requests/s", rate
					}
					rounds[unit] = append(rounds[unit], value)
				}
			}
			medians := map[string]float64{}
			for unit, values := range rounds {
				medians[unit] = slices.Sorted(slices.Values(values))[len(values)/2]
			}
			report(b, medians)
		})
	}
}
