package testenv

import (
	"bytes"
	"os/exec"
	"testing"
)

// releasedCommit is the latest release, whose clients must go on working with this service.
const releasedCommit = "a02dcbf"

// BuildReleased builds programs as they were released, from git history, and returns the directory that holds them.
// Each is named by its path from the repository's root. With none it builds breakerd.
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
	if len(programs) == 0 {
		programs = []string{"cmd/breakerd"}
	}
	bin = t.TempDir()
	for _, program := range programs {
		mustRun(t, exec.Command("go", "-C", source, "build", "-buildvcs=false", "-o", bin, "./"+program))
	}
	return bin
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", cmd.Args, err, out)
	}
}
