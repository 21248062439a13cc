package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
)

const hour = 3_600_000

// policy has the protocol's names, with durations in milliseconds.
type policy map[string]any

type command struct {
	Do         string `json:"do"`
	Name       string `json:"name,omitempty"`
	Policy     policy `json:"policy,omitzero"`
	Count      int    `json:"count,omitempty"`
	Outcome    string `json:"outcome,omitempty"`
	Kind       string `json:"kind,omitempty"`
	RetryAfter int64  `json:"retry_after_ms,omitempty"`
	Priority   string `json:"priority,omitempty"`
	Cost       int    `json:"cost,omitempty"`
}

type reply struct {
	Made      int
	Refused   map[string]int
	Connected bool
	Server    string
	Error     string
	State     state.State
	Changes   []state.State
}

// worker is one client, in a process of its own. Its name is its instance's.
type worker struct {
	t        *testing.T
	name     string
	process  *exec.Cmd
	commands io.WriteCloser
	output   *os.File
	replies  *json.Decoder
	log      Output
}

func startWorker(t *testing.T, name string, argv, env []string) *worker {
	w := &worker{t: t, name: name, process: exec.Command(argv[0], argv[1:]...)}
	w.process.Env = slices.Concat(os.Environ(), env, []string{"BREAKERD_INSTANCE=" + name})
	output, stdout, err := os.Pipe()
	Must(t, err)
	defer stdout.Close()
	w.output, w.replies, w.process.Stdout, w.process.Stderr = output, json.NewDecoder(output), stdout, &w.log
	w.commands, err = w.process.StdinPipe()
	Must(t, err)
	Must(t, w.process.Start())
	t.Cleanup(func() {
		_, _, _ = w.process.Process.Kill(), w.process.Wait(), output.Close() // it may have exited
		if text := w.log.String(); t.Failed() {
			t.Logf("%s printed:\n%s", name, text[max(0, len(text)-1500):])
		}
	})
	return w
}

func (w *worker) ask(c command) reply {
	w.t.Helper()
	w.send(c)
	return w.receive()
}

func (w *worker) send(c command) {
	w.t.Helper()
	Must(w.t, json.NewEncoder(w.commands).Encode(c))
}

func (w *worker) receive() reply {
	w.t.Helper()
	r, err := w.tryReceive()
	Must(w.t, err)
	return r
}

func (w *worker) tryReceive() (r reply, err error) {
	if err = cmp.Or(w.output.SetReadDeadline(time.Now().Add(WaitLimit)), w.replies.Decode(&r)); err != nil {
		err = fmt.Errorf("%s did not answer: %w", w.name, err)
	}
	return r, err
}

// exit ends the worker's input, and waits for it to close its client and exit.
func (w *worker) exit() {
	w.t.Helper()
	Must(w.t, w.commands.Close())
	tooLong := time.AfterFunc(WaitLimit, func() { _ = w.process.Process.Kill() })
	defer tooLong.Stop()
	Equal(w.t, w.name+" exits", w.process.Wait(), nil)
}

func (w *worker) status() reply { return w.ask(command{Do: "status"}) }

func (w *worker) call(name, outcome string, count int) reply {
	w.t.Helper()
	return w.ask(command{Do: "call", Name: name, Outcome: outcome, Count: count})
}

// makes fails the test unless every one of the calls is made.
func (w *worker) makes(name, outcome string, count int) {
	w.t.Helper()
	r := w.call(name, outcome, count)
	Equal(w.t, fmt.Sprintf("calls that %s made on %s, refusing %v", w.name, name, r.Refused), r.Made, count)
}

// refuses fails the test unless a call is refused for this reason.
func (w *worker) refuses(name, reason string) {
	w.t.Helper()
	if r := w.call(name, "success", 1); r.Made != 0 || r.Refused[reason] != 1 {
		w.t.Fatalf("%s on %s: made %d and refused %v, want a refusal for %s", w.name, name, r.Made, r.Refused, reason)
	}
}

// awaitRefusal makes calls until one is refused for this reason.
func (w *worker) awaitRefusal(name, outcome, reason string) {
	w.t.Helper()
	Eventually(w.t, w.name+" refuses "+name+" for "+reason, func() bool { return w.call(name, outcome, 1).Refused[reason] > 0 })
}

// hold starts a call that runs until finish.
func (w *worker) hold(name string) {
	w.t.Helper()
	Eventually(w.t, w.name+" starts a call on "+name, func() bool { return w.ask(command{Do: "start", Name: name}).Made == 1 })
}

// holdProbe is hold for a half-open breaker, whose one lease the call must get.
func (w *worker) holdProbe(s *replica, name string) {
	w.t.Helper()
	Eventually(w.t, w.name+" has the probe of "+name, func() bool {
		w.hold(name)
		leased := slices.Equal(s.Peek(name).Probes.InFlight, []string{w.name})
		if !leased { // the request took too long, so the worker has probed for itself
			w.finish(name, "ignored")
		}
		return leased
	})
}

func (w *worker) finish(name, outcome string) {
	w.t.Helper()
	w.ask(command{Do: "finish", Name: name, Outcome: outcome})
}

func (w *worker) flush() {
	w.t.Helper()
	Equal(w.t, "the error of "+w.name+"'s flush", w.ask(command{Do: "flush"}).Error, "")
}

// fleet is a worker of each language. With fewer than three languages some come twice, so that one worker is no quorum.
type fleet []*worker

// presentLanguages are those that can run here.
func presentLanguages(t *testing.T) []language {
	present := slices.DeleteFunc(slices.Clone(languages), func(l language) bool { return l.lacking() != "" })
	if len(present) == 0 {
		t.Skip("skipped: no language can run here")
	}
	return present
}

// startFleet does not wait for the workers to connect.
func startFleet(t *testing.T, servers string, env ...string) (f fleet) {
	present := presentLanguages(t)
	for i := range max(3, len(present)) {
		l := present[i%len(present)]
		f = append(f, startWorker(t, fmt.Sprint(l.name, "-", i), l.worker(t), append([]string{"BREAKERD_SERVER=" + servers}, env...)))
	}
	return f
}

// connectFleet starts a fleet, and waits until it is connected.
func connectFleet(t *testing.T, servers string, env ...string) fleet {
	t.Helper()
	f := startFleet(t, servers, env...)
	f.awaitStatus("is connected", isConnected)
	return f
}

func isConnected(r reply) bool { return r.Connected }

// create gives every worker a breaker.
func (f fleet) create(name string, p policy) {
	for _, w := range f {
		w.t.Helper()
		Equal(w.t, "the error of "+w.name+"'s breaker", w.ask(command{Do: "breaker", Name: name, Policy: p}).Error, "")
	}
}

// join is create, and waits until the service knows every worker and each has its first view.
func (f fleet) join(name string, p policy) {
	f.create(name, p)
	for _, w := range f {
		w.t.Helper()
		w.flush()
	}
}

func (f fleet) without(left *worker) fleet {
	return slices.DeleteFunc(slices.Clone(f), func(w *worker) bool { return w == left })
}

func (f fleet) awaitStatus(what string, condition func(reply) bool) {
	for _, w := range f {
		w.t.Helper()
		Eventually(w.t, w.name+" "+what, func() bool { return condition(w.status()) })
	}
}

func (f fleet) awaitState(name string, want state.State) {
	for _, w := range f {
		w.t.Helper()
		Eventually(w.t, fmt.Sprint(w.name, " has ", name, " ", want), func() bool { return w.ask(command{Do: "state", Name: name}).State == want })
	}
}

// trip opens a new breaker on failures that are enough only if every worker's are counted.
func (f fleet) trip(s *replica, name string) {
	s.T.Helper()
	f.join(name, policy{"min_calls": 2 * len(f), "window": hour, "cooldown": hour, "ramp": 0})
	for _, w := range f {
		w.makes(name, "failure", 2)
	}
	s.AwaitState(name, state.Open)
	f.awaitState(name, state.Open)
	for _, w := range f {
		w.refuses(name, "open")
	}
}
