// Package testenv gives tests private servers and processes on loopback, and a
// way to wait for conditions.
package testenv

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// WaitLimit is how long a test waits for something that should happen at once.
const WaitLimit = 30 * time.Second

// Program finds the first of some programs. Without one the test is skipped, or fails when CI=true.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, names[0])
	return ""
}

// Missing skips a test for want of something, or fails it when CI=true.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed", what)
	}
	t.Skipf("skipped: %s is not installed", what)
}

// Costly marks a test that takes too much processor time for every run. It runs when CI=true.
func Costly(t testing.TB) {
	t.Helper()
	if os.Getenv("CI") != "true" {
		t.Skip("skipped: it is costly, and runs with CI=true")
	}
}

// Eventually waits until condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(WaitLimit); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// Contains fails the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from: %.3000s", part, text)
		}
	}
}

// ErrorContains fails the test unless there is an error that mentions every part.
func ErrorContains(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	Contains(t, err.Error(), parts...)
}

const (
	firstPort     = 10000
	portsPerBlock = 200
	portBlocks    = 100
)

var portsUsed atomic.Int64

// portBlock claims ports for this process by holding the first of them. They
// lie below the ephemeral range, so no outgoing connection can take the port of
// a server that a test has stopped and will start again.
var portBlock = sync.OnceValue(func() *net.TCPListener {
	for i := range portBlocks {
		port := firstPort + (os.Getpid()+i)%portBlocks*portsPerBlock
		if claim, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return claim
		}
	}
	panic("no free block of loopback ports")
})

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	first := int64(netip.MustParseAddrPort(portBlock().Addr().String()).Port())
	for range portsPerBlock {
		addr := fmt.Sprintf("127.0.0.1:%d", first+1+portsUsed.Add(1)%(portsPerBlock-1))
		if listener, err := net.Listen("tcp", addr); err == nil {
			Must(t, listener.Close())
			return addr
		}
	}
	t.Fatal("no free loopback port")
	return ""
}

// Port returns the port of an address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// Listening reports whether addr accepts connections.
func Listening(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	return err == nil && conn.Close() == nil
}

// Output is a buffer that one goroutine can read while others write.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
