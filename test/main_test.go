// Package test holds the tests of the whole system: real processes, real
// stores and real faults. docs/promises.md says what they prove.
package test

import (
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

var (
	long = flag.Bool("long", false, "run everything, at full size, one test at a time, and hold it to the design's time limits")
	seed = flag.Uint64("seed", 1, "the seed of random histories and of the moments at which faults strike")

	binary, worker string
)

func TestMain(m *testing.M) {
	bin, remove := Build("cmd/breakerd", "test/testdata/worker")
	defer remove()
	binary, worker = filepath.Join(bin, "breakerd"), filepath.Join(bin, "worker")
	// These tests mostly wait, so many more can share a core than the default allows.
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

// quick marks a test of the quick set.
func quick(t *testing.T) {
	if !*long {
		t.Parallel()
	}
}

func onlyLong(t *testing.T) {
	if !*long {
		t.Skip("runs with -long")
	}
}

func size(inQuickSet, inLongSet int) int {
	if *long {
		return inLongSet
	}
	return inQuickSet
}

func random(stream int) *rand.Rand { return rand.New(rand.NewPCG(*seed, uint64(stream))) }

// replica is a `breakerd serve` process.
type replica struct{ *Daemon }

// newReplica prepares a replica without starting it.
func newReplica(t *testing.T, flags ...string) *replica {
	return &replica{NewDaemon(t, binary, flags...)}
}

func (r *replica) start() *replica {
	r.T.Helper()
	r.Serve()
	return r
}

// run runs a program to its end in dir, and returns what it printed.
func run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Program(t, argv[0]), argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}
