package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// releasedCommit is the latest release, whose clients must go on working with this service.
const releasedCommit = "a02dcbf"

// BuildReleased builds breakerd and the Go conformance worker as they were released, from git history, and returns their directory.
// Each of programs is the directory of a main package, which is built there too, against the released client.
func BuildReleased(t testing.TB, programs ...string) (bin string) {
	t.Helper()
	git, source := Program(t, "git"), t.TempDir()
	top, _ := exec.Command(git, "rev-parse", "--show-cdup").Output()
	archive, err := exec.Command(git, "-C", "./"+string(bytes.TrimSpace(top)), "archive", releasedCommit).Output()
	if err != nil {
		Missing(t, "the git history that holds "+releasedCommit)
	}
	unpack := exec.Command(Program(t, "tar"), "-x", "-C", source)
	unpack.Stdin = bytes.NewReader(archive)
	mustRun(t, unpack)
	for _, program := range programs {
		Must(t, os.CopyFS(filepath.Join(source, "cmd", filepath.Base(program)), os.DirFS(program)))
	}
	bin = t.TempDir()
	mustRun(t, exec.Command("go", "-C", source, "build", "-buildvcs=false", "-o", bin, "./cmd/...", "./test/conformance/goworker"))
	return bin
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", cmd.Args, err, out)
	}
}
