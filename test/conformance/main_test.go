// Package conformance holds every client to the same behaviour against the real
// service, through a small worker program in each language. See clients/README.md.
package conformance

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
)

var (
	only    = flag.String("languages", "", "run only these languages' workers, with commas between")
	outside = flag.String("worker", "", "the `command` of one more worker, for a client that is not in this repository")

	// bin holds what the tests build.
	bin string
)

type language struct {
	name string
	// lacks, if set, names a tool that the language needs and that is not installed, or returns "".
	lacks func() string
	// worker returns the command that starts a worker.
	worker func(*testing.T) []string
}

func (l language) lacking() string {
	if l.lacks == nil {
		return ""
	}
	return l.lacks()
}

func TestMain(m *testing.M) {
	// These tests mostly wait, so many more can share a core than the default allows.
	_ = flag.Set("test.parallel", "8")
	flag.Parse()
	if *only != "" {
		languages = slices.DeleteFunc(languages, func(l language) bool { return !slices.Contains(strings.Split(*only, ","), l.name) })
	}
	if *outside != "" {
		languages = append(languages, language{name: "outside", worker: func(*testing.T) []string { return strings.Fields(*outside) }})
	}
	for _, variable := range os.Environ() {
		// The first two make each of the many workers take twice as long to start.
		if name, _, _ := strings.Cut(variable, "="); name == "NODE_EXTRA_CA_CERTS" || name == "PYTHONDONTWRITEBYTECODE" || strings.HasPrefix(name, "BREAKERD_") {
			_ = os.Unsetenv(name)
		}
	}
	var remove func()
	bin, remove = Build("cmd/breakerd", "test/conformance/goworker")
	defer remove()
	m.Run()
}

// The scenarios go on without a language that cannot run here. This says which.
func TestEveryLanguageTakesPart(t *testing.T) {
	for _, l := range languages {
		t.Run(l.name, func(t *testing.T) { l.require(t) })
	}
}

func (l language) require(t *testing.T) {
	t.Helper()
	if tool := l.lacking(); tool != "" {
		Missing(t, tool)
	}
}

// replica is a `breakerd serve` process.
type replica struct{ *Daemon }

// newReplica prepares a replica of the breakerd in dir, without starting it.
func newReplica(t *testing.T, dir string, store *Redis, flags ...string) *replica {
	return &replica{NewDaemon(t, filepath.Join(dir, "breakerd"), append([]string{"--redis", store.URL()}, flags...)...)}
}

func (r *replica) start() *replica {
	r.T.Helper()
	r.Serve()
	return r
}

// startService starts one replica on a Redis of its own.
func startService(t *testing.T) *replica { return newReplica(t, bin, StartRedis(t)).start() }

// halfOpen makes a breaker half-open, with no cooldown to race against.
func (r *replica) halfOpen(name string) {
	r.T.Helper()
	r.Force(name, "open", "1h")
	r.Change("DELETE", name+"/override", "")
}
