package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

const module = "github.com/breakerd/breakerd"

// snippet returns the first block of a page that starts so, aimed at addr.
func snippet(t *testing.T, page, language, start, addr string) string {
	_, rest, found := strings.Cut(read(t, page), "```"+language+"\n"+start)
	Equal(t, page+" has the snippet", found, true)
	code, _, _ := strings.Cut(rest, "```")
	return strings.ReplaceAll(start+code, wire.DefaultAddr, addr)
}

func outsideProgram(t *testing.T, s *replica) (dir string) {
	dir = t.TempDir()
	write(t, dir, "main.go", snippet(t, "README.md", "go", "package main", s.Addr))
	run(t, dir, nil, "go", "mod", "init", "example.com/outside")
	return dir
}

func TestTheReadmeWorksWhenPasted(t *testing.T) {
	quick(t)
	Program(t, "curl")
	s := newReplica(t).start()
	dir := outsideProgram(t, s)
	checkout, _ := filepath.Abs("..")
	run(t, dir, nil, "go", "work", "init", ".", checkout)
	printed := run(t, dir, nil, "go", "run", ".")
	Equal(t, "most calls were refused, in: "+printed, regexp.MustCompile(`(?m)^[5-9]\d of 100 calls were refused$`).MatchString(printed), true)
	session := run(t, dir, []string{"no_proxy=*"}, "sh", "-ec", snippet(t, "README.md", "sh", "B=", s.Addr))
	Contains(t, session, `"state":"open"`, "Forced open", `"allowed":false`, `"cause":"released"`)
	Contains(t, run(t, dir, []string{"no_proxy=*"}, "sh", "-ec", snippet(t, "docs/protocol.md", "sh", "B=", s.Addr)), `"allowed":true`, `"successes":1`)
}

func TestItInstallsFromAGitURL(t *testing.T) {
	onlyLong(t)
	checkout, _ := filepath.Abs("..")
	bin, cache := t.TempDir(), strings.TrimSpace(run(t, "", nil, "go", "env", "GOMODCACHE"))
	// The module comes from the last commit, into a cache of its own; its dependencies from the usual cache.
	env := []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + checkout + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE=" + module, "GOPROXY=file://" + cache + "/cache/download", "GOSUMDB=off",
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw", "GOBIN=" + bin,
	}
	commit := "@" + strings.TrimSpace(run(t, checkout, nil, "git", "rev-parse", "HEAD"))
	run(t, bin, env, "go", "install", module+"/cmd/breakerd"+commit)
	Contains(t, run(t, bin, nil, filepath.Join(bin, "breakerd"), "--version"), commit[1:13])

	dir := outsideProgram(t, newReplica(t).start())
	run(t, dir, env, "go", "get", module+"/pkg/client"+commit)
	Contains(t, run(t, dir, env, "go", "run", "."), "refused")
}

func TestThePythonExample(t *testing.T) {
	quick(t)
	s := newReplica(t).start()
	dependency := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(map[string]int{"/up": 200, "/missing": 404, "/down": 503}[r.URL.Path])
	}))
	defer dependency.Close()
	timeout := 30
	call := func(path string) string {
		env := []string{"BREAKERD_SERVER=" + s.URL, fmt.Sprint("BREAKERD_PATIENCE=", timeout), "no_proxy=*"}
		return run(t, "..", env, "python3", "examples/python/breaker.py", "dep", dependency.URL+path)
	}
	s.Change("PUT", "dep/policy?create=true", `{"failure_count":1,"window":"1h","cooldown":"1h","ramp":0}`)
	Contains(t, call("/missing"), "status 404")
	Contains(t, call("/down"), "failed: HTTP Error 503")
	Contains(t, call("/up"), "refused: open")
	s.Force("dep", "open", "1h")
	s.Change("DELETE", "dep/override", "")
	Contains(t, call("/up"), "status 200")
	Contains(t, s.Causes("dep"), "probe_succeeded")

	timeout = 1
	s.Signal(syscall.SIGSTOP)
	Contains(t, call("/up"), "timed out", "status 200")
	s.Kill()
	Contains(t, call("/up"), "Connection refused", "status 200")
}
