// Package cli runs scripts against the breakerd binary.
package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

// fastBinary never has the race detector.
var fastBinary string

func TestMain(m *testing.M) {
	bin, remove := testenv.Build("cmd/breakerd")
	defer remove()
	fastBinary = filepath.Join(bin, "breakerd")
	// Under the race detector, the binary on the PATH gets it too.
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		_ = os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -race")
		bin, remove = testenv.Build("cmd/breakerd")
		defer remove()
	}
	if err := os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		panic(err)
	}
	m.Run()
}

// TestScripts runs testdata/*.txtar against the whole program. Each script has
// three free addresses, $ADDR, $ADDR2 and $ADDR3, and the CLI points at the first.
// $INBOX takes notifications.
func TestScripts(t *testing.T) {
	cert, key := testenv.Certificate(t)
	inbox := testenv.NewInbox(t)
	me, err := user.Current()
	testenv.Must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			addr := testenv.FreeAddr(t)
			env.Vars = append(env.Vars, "ADDR="+addr, "ADDR2="+testenv.FreeAddr(t), "ADDR3="+testenv.FreeAddr(t),
				"BREAKERD_SERVER=http://"+addr, "CERT="+cert, "KEY="+key, "ME="+me.Username, "USER="+me.Username, "TZ=UTC", "INBOX="+inbox.URL,
				// An 8-bit CSI and a right-to-left override get past filters that know only ESC.
				"NASTY=a\x1b[2J\nb\u009b\u202e", "GORACE=atexit_sleep_ms=0", "FAST="+fastBinary)
			env.Values[processesKey{}] = processes{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fails": fails, "spawn": spawn, "serve": spawnServer, "await": await, "signal": sendSignal, "ends": ends,
			"until": until, "http": request, "trip": trip, "expand": expand, "capture": capture,
		},
	})
}

// fails PATTERN ARGS... expects exit code 1, no output, and an error that matches.
func fails(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("breakerd", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		ts.Fatalf("got %v, want exit status 1", err)
	}
	if ts.ReadFile("stdout") != "" || !regexp.MustCompile("(?s)^breakerd: .*"+args[0]).MatchString(ts.ReadFile("stderr")) {
		ts.Fatalf("want nothing but an error that matches %#q", args[0])
	}
}

// expand FILE replaces the variables in a file.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// capture VARIABLE PATTERN sets a variable to the pattern's group in the last output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %#q", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// inherited names the variables that spawn passes on, since testscript cannot list them.
const inherited = `TMPDIR TZ GORACE GOCOVERDIR SSL_CERT_FILE
	BREAKERD_SERVER BREAKERD_TOKEN BREAKERD_NAMESPACE BREAKERD_DATA_DIR BREAKERD_LOG_FORMAT`

type (
	processes    map[string]*exec.Cmd
	processesKey struct{}
)

func running(ts *testscript.TestScript) processes { return ts.Value(processesKey{}).(processes) }

// spawn NAME ARGS... starts breakerd, writing to NAME.out and NAME.err, which
// unlike the output of "exec &" can be read while it runs. $SPAWNED names another binary.
func spawn(ts *testscript.TestScript, _ bool, args []string) {
	create := func(suffix string) *os.File {
		file, err := os.Create(ts.MkAbs(args[0] + suffix))
		ts.Check(err)
		ts.Defer(func() { _ = file.Close() })
		return file
	}
	cmd := exec.Command(cmp.Or(ts.Getenv("SPAWNED"), "breakerd"), args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = ts.MkAbs("."), create(".out"), create(".err")
	for name := range strings.FieldsSeq(inherited) {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	ts.Check(cmd.Start())
	running(ts)[args[0]] = cmd
	ts.Defer(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // both fail if the script has stopped it
}

// serve FLAGS... spawns "server" on $ADDR, and waits until it listens.
func spawnServer(ts *testscript.TestScript, _ bool, args []string) {
	spawn(ts, false, append([]string{"server", "serve", "--listen", ts.Getenv("ADDR")}, args...))
	await(ts, false, []string{"server.out", "^namespace: "})
}

// await FILE PATTERN waits until the file matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	poll(ts, args[1], func() string { return ts.ReadFile(args[0]) })
}

// until PATTERN ARGS... runs breakerd until its output matches.
func until(ts *testscript.TestScript, _ bool, args []string) {
	poll(ts, args[0], func() string {
		ts.Check(ts.Exec("breakerd", args[1:]...))
		return ts.ReadFile("stdout")
	})
}

func poll(ts *testscript.TestScript, want string, read func() string) {
	pattern := regexp.MustCompile("(?m)" + want)
	// Twice the usual, since the demo takes 30 s to come round again.
	for deadline := time.Now().Add(2 * testenv.WaitLimit); !pattern.MatchString(read()); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("never matched %#q:\n%s", want, read())
		}
	}
}

// signal NAME HUP|INT|TERM
func sendSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "TERM": syscall.SIGTERM}
	ts.Check(running(ts)[args[0]].Process.Signal(signals[args[1]]))
}

// ends NAME [SIGNAL] waits for exit code 0, or with ! for a failure.
func ends(ts *testscript.TestScript, wantFailure bool, args []string) {
	if len(args) > 1 {
		sendSignal(ts, false, args)
	}
	cmd := running(ts)[args[0]]
	defer time.AfterFunc(testenv.WaitLimit, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); (err != nil) != wantFailure || !cmd.ProcessState.Exited() {
		ts.Fatalf("%s ended with %v:\n%s", args[0], cmd.ProcessState, ts.ReadFile(args[0]+".err"))
	}
}

// http METHOD PATH [BODY] prints the reply to a request that must succeed.
func request(ts *testscript.TestScript, _ bool, args []string) {
	service := wire.Endpoint{URL: ts.Getenv("BREAKERD_SERVER"), Token: ts.Getenv("BREAKERD_TOKEN"), HTTP: http.DefaultClient}
	response, err := service.Send(context.Background(), args[0], args[1], []byte(strings.Join(args[2:], "")))
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), response.Body)
	ts.Check(err)
}

// trip NAME [INSTANCE] opens a breaker for an hour, as a failing client would.
func trip(ts *testscript.TestScript, _ bool, args []string) {
	route, instance := "/v1/breakers/"+args[0], string(wire.JSON(strings.Join(args[1:], "")))
	request(ts, false, []string{"POST", route + "/permits", `{"instance":`, instance, `,"policy":{"window":"1h","min_calls":1,"cooldown":"1h","jitter_percent":0}}`})
	request(ts, false, []string{"POST", route + "/outcomes", `{"instance":`, instance, `,"outcome":"failure"}`})
}
