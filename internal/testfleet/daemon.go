package testfleet

import (
	"testing"

	"github.com/breakerd/breakerd/internal/testenv"
)

// Daemon is a replica in a process of its own, which a test can kill, freeze and start again.
type Daemon struct {
	*testenv.Process
	Service
	Addr string
}

// NewDaemon prepares `breakerd serve` with a free port and a data directory, without starting it.
func NewDaemon(t testing.TB, binary string, flags ...string) *Daemon {
	addr := testenv.FreeAddr(t)
	argv := append([]string{binary, "serve", "--listen", addr, "--data-dir", t.TempDir()}, flags...)
	return &Daemon{Process: testenv.Command(t, argv...), Service: At(t, "http://"+addr), Addr: addr}
}

// Serve starts the replica, or starts it again, and waits until it is ready.
func (d *Daemon) Serve() *Daemon {
	d.T.Helper()
	d.Start()
	d.AwaitReady()
	return d
}
