package test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

func pipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	Must(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

func fullPipe(t *testing.T) *os.File {
	_, writer := pipe(t)
	fd := int(writer.Fd())
	Must(t, syscall.SetNonblock(fd, true))
	for err := error(nil); err == nil; {
		_, err = syscall.Write(fd, []byte("\n"))
	}
	Must(t, syscall.SetNonblock(fd, false))
	return writer
}

func closedPipe(t *testing.T) *os.File {
	reader, writer := pipe(t)
	Must(t, reader.Close())
	return writer
}

func TestALogThatIsFullOrClosedStallsNothing(t *testing.T) {
	quick(t)
	for name, log := range map[string]func(*testing.T) *os.File{"full": fullPipe, "closed": closedPipe} {
		t.Run(name, func(t *testing.T) {
			quick(t)
			s := newReplica(t, "--redis", StartRedis(t).URL())
			s.File, s.HTTP.Timeout = log(t), WaitLimit
			s.start()
			// Each control character takes four bytes in the log, so that its queue fills sooner.
			override := fmt.Sprintf(`{"state":"open","reason":"%s"}`, strings.Repeat(`\u0001`, 1000))
			for i := range 300 { // more than the queue's 1 MiB
				status, _ := s.Try("PUT", fmt.Sprint("/v1/breakers/noisy", i, "/override?create=true"), override)
				Equal(t, "the status of an override", status, 200)
			}
			Eventually(t, "dropped lines are counted", func() bool { return s.Metric("breakerd_log_lines_dropped_total") > 0 })

			only := Join(1, client.Policy{MinCalls: 1}, s.Service)[0]
			_ = only.Return(ErrDown)
			s.AwaitState("dep", "open")
			s.Force("dep", "closed", "1h")
			only.AwaitState(client.Closed)
			s.Signal(syscall.SIGTERM)
			Equal(t, "exit code", s.Wait(), 0)
		})
	}
}

func TestAFailedStartExitsThoughItsLogIsFull(t *testing.T) {
	quick(t)
	s := newReplica(t, "--config", "missing.yaml")
	s.File = fullPipe(t)
	Equal(t, "exit code", s.Start().Wait(), 1)
}

func TestAConfigFileThatHangsDoesNotHoldUpAShutdown(t *testing.T) {
	quick(t)
	path := write(t, t.TempDir(), "breakerd.yaml", "policies: {}")
	s := newReplica(t, "--config", path).start()
	Must(t, os.Remove(path))
	Must(t, syscall.Mkfifo(path, 0o600))
	s.Signal(syscall.SIGHUP)
	Eventually(t, "the replica is reading the file", func() bool {
		writer, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			t.Cleanup(func() { _ = writer.Close() })
		}
		return err == nil
	})
	s.Signal(syscall.SIGTERM)
	Equal(t, "exit code", s.Wait(), 0)
}
