package test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/pkg/client"
)

// Each save begins by writing this file. Putting something in its way works for root too, as permissions do not.
func scratchFile(dir string) string { return filepath.Join(dir, "default.json.next") }

func TestADiskThatFailsGivesOneTrueMessageAndCatchesUp(t *testing.T) {
	quick(t)
	for cause, obstruct := range map[string]func(*testing.T, string){
		"no space left on device": func(t *testing.T, path string) {
			if _, err := os.Stat("/dev/full"); err != nil {
				t.Skip("skipped: there is no /dev/full")
			}
			Must(t, os.Symlink("/dev/full", path))
		},
		"is a directory": func(t *testing.T, path string) { Must(t, os.Mkdir(path, 0o700)) },
	} {
		t.Run(cause, func(t *testing.T) {
			quick(t)
			dir := t.TempDir()
			s := newReplica(t, "--data-dir", dir).start()
			s.Trip("a", "1h")
			s.Trip("b", "1h")
			obstruct(t, scratchFile(dir))

			cli := Command(t, binary, "force-closed", "*", "--reason", "test", "--server", s.URL)
			Equal(t, "exit code", cli.Start().Wait(), 1)
			Contains(t, cli.String(), "a: the change is in force", "b: the change is in force", "a restart would undo it", cause)
			Equal(t, "it misleads", strings.Contains(cli.String(), "Redis") || strings.Contains(cli.String(), "may have been"), false)
			Equal(t, "the state", s.Peek("b").State, state.Closed)
			Equal(t, "data_dir_failing", s.Metric("breakerd_data_dir_failing"), 1)

			Must(t, os.Remove(scratchFile(dir)))
			Eventually(t, "the disk catches up", func() bool { return strings.Contains(s.String(), "has caught up") })
			Equal(t, "data_dir_failing", s.Metric("breakerd_data_dir_failing"), 0)
			Equal(t, "lines about the fault", strings.Count(s.String(), "cannot be written"), 1)
			s.Kill()
			Contains(t, s.start().Peek("b").Summary, "Forced closed")
		})
	}
}

func TestADiskThatCannotBeWrittenIsReportedAtTheStart(t *testing.T) {
	quick(t)
	dir := t.TempDir()
	Must(t, os.Mkdir(scratchFile(dir), 0o700))
	s := newReplica(t, "--data-dir", dir).start()
	Equal(t, "data_dir_failing", s.Metric("breakerd_data_dir_failing"), 1)
	s.Signal(syscall.SIGTERM)
	Equal(t, "exit code, with nothing lost", s.Wait(), 0)
	Contains(t, s.String(), "the data directory cannot be written")
}

func TestADiskThatHangsStallsNoOverrideAndNoShutdown(t *testing.T) {
	quick(t)
	dir := t.TempDir()
	s := newReplica(t, "--data-dir", dir).start()
	s.HTTP.Timeout = WaitLimit
	only := Join(1, client.Policy{}, s.Service)[0]
	// Opening a named pipe waits for a reader, and none comes.
	Must(t, syscall.Mkfifo(scratchFile(dir), 0o600))
	for _, to := range []client.State{client.Open, client.Closed} {
		status, detail := s.Try("PUT", "/v1/breakers/dep/override", `{"reason":"test","state":"`+string(to)+`"}`)
		Equal(t, "status", status, 507)
		Contains(t, detail, "is in force", "the disk has not answered")
		only.AwaitState(to)
	}
	s.Signal(syscall.SIGTERM)
	Equal(t, "exit code", s.Wait(), 1)
	Contains(t, s.String(), "did not reach", "are lost")
}
