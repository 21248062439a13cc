package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// Process is a program that a test started. It is killed when the test ends.
type Process struct {
	Output
	// Env is added to the environment. User, if set, runs the program.
	Env  []string
	User *syscall.Credential
	// File, if set, takes the program's stdout and stderr in place of Output.
	File *os.File

	t    testing.TB
	argv []string
	cmd  *exec.Cmd
	done chan struct{}
}

// Command prepares a process without starting it.
func Command(t testing.TB, argv ...string) *Process {
	p := &Process{t: t, argv: argv}
	t.Cleanup(func() {
		p.Kill()
		if text := p.String(); t.Failed() {
			t.Logf("%s printed:\n%s", argv[0], text[max(0, len(text)-1500):])
		}
	})
	return p
}

// Start starts the process, or starts it again.
func (p *Process) Start() *Process {
	p.t.Helper()
	cmd, done := exec.Command(p.argv[0], p.argv[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = &p.Output, &p.Output, append(os.Environ(), p.Env...)
	if p.File != nil {
		cmd.Stdout, cmd.Stderr = p.File, p.File
	}
	// Its own group lets Kill reach the children that it starts.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: p.User}
	Must(p.t, cmd.Start())
	p.cmd, p.done = cmd, done
	go func() {
		defer close(done)
		_ = cmd.Wait() // Wait reports the exit code
	}()
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	Must(p.t, p.cmd.Process.Signal(signal))
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return p.cmd == nil
	}
}

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, p.argv[0]+" exits", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process and its children with SIGKILL.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // it may have just exited
		<-p.done
	}
}
