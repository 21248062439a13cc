package testenv

import (
	"fmt"
	"os"
	"os/exec"
)

const module = "github.com/breakerd/breakerd"

// Build builds programs, named by their paths from the repository's root, into a new directory.
// It is for TestMain, which has no test to fail, so it panics.
func Build(programs ...string) (bin string, remove func()) {
	bin, err := os.MkdirTemp("", "breakerd-test-")
	if err != nil {
		panic(err)
	}
	remove = func() { _ = os.RemoveAll(bin) }
	build := exec.Command("go", "build", "-buildvcs=false", "-o", bin)
	for _, program := range programs {
		build.Args = append(build.Args, module+"/"+program)
	}
	if out, err := build.CombinedOutput(); err != nil {
		remove()
		panic(fmt.Sprintf("building %s: %v\n%s", programs, err, out))
	}
	return bin, remove
}
