package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

// RandomTraces returns a temporary directory of random decision traces from the
// Go core, in the format of test/traces. TEST_TRACE_SEED picks other ones.
func RandomTraces(t testing.TB) (dir string) {
	t.Helper()
	const generator = "github.com/breakerd/breakerd/pkg/client/internal/trace/generate"
	dir = t.TempDir()
	if out, err := exec.Command("go", "run", generator, "-seed", cmp.Or(os.Getenv("TEST_TRACE_SEED"), "1"), dir).CombinedOutput(); err != nil {
		t.Fatalf("generating traces: %v\n%s", err, out)
	}
	return dir
}
