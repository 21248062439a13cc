package conformance

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

var interpreter = cmp.Or(os.Getenv("TEST_PYTHON"), "python3")

var python = language{
	name: "python",
	lacks: sync.OnceValue(func() string {
		if exec.Command(interpreter, "-c", "import sys; sys.exit(sys.version_info < (3, 10))").Run() != nil {
			return "Python 3.10 or later"
		}
		return ""
	}),
	worker: func(t *testing.T) []string {
		Must(t, copyPython())
		path := "PYTHONPATH=" + filepath.Join(bin, "python")
		return []string{"env", path, "PYTHONDONTWRITEBYTECODE=", interpreter, "../../clients/python/tests/worker.py"}
	},
}

// copyPython reads the source, so that a change to it ends the test's cached result.
var copyPython = sync.OnceValue(func() error {
	return os.CopyFS(filepath.Join(bin, "python"), os.DirFS("../../clients/python/src"))
})
