package test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

// pythonWith returns an interpreter that has the modules. Without one the test is skipped, or fails when CI=true.
func pythonWith(t *testing.T, modules ...string) string {
	python := Program(t, cmp.Or(os.Getenv("TEST_PYTHON"), "python3"))
	const listMissing = `import importlib.util, sys
print(*["Python 3.10"] * (sys.version_info < (3, 10)), *(m for m in sys.argv[1:] if not importlib.util.find_spec(m)), end="")`
	missing, err := exec.Command(python, append([]string{"-c", listMissing}, modules...)...).Output()
	Must(t, err)
	if len(missing) > 0 && os.Getenv("CI") == "true" {
		t.Fatalf("%s lacks: %s", python, missing)
	} else if len(missing) > 0 {
		t.Skipf("skipped: %s lacks: %s", python, missing)
	}
	return python
}

// copyOfPython leaves the checkout clean. Reading the files also ends a cached result when one changes.
func copyOfPython(t *testing.T) (root, pkg string) {
	root = t.TempDir()
	for _, dir := range []string{"clients/python", "docs"} {
		Must(t, os.CopyFS(filepath.Join(root, dir), os.DirFS(filepath.Join("..", dir))))
	}
	return root, filepath.Join(root, "clients/python")
}

func TestThePythonClient(t *testing.T) {
	quick(t)
	python := pythonWith(t, "pytest", "requests", "httpx")
	pytest(t, python, hasBeside(python, "partial"))
}

func TestThePythonClientOnTheNewestPython(t *testing.T) {
	Costly(t)
	quick(t)
	python := pythonWith(t)
	if hasBeside(python, "partial") {
		t.Skip("skipped: .ci/python could install only one Python")
	}
	// The servers and drivers are not all built for it, so it skips their tests.
	pytest(t, Program(t, filepath.Join(python, "../../newest/bin/python")), true)
}

// hasBeside reports whether .ci/python left a file in an interpreter's environment.
func hasBeside(python, name string) bool {
	_, err := os.Stat(filepath.Join(python, "../..", name))
	return err == nil
}

// pytest runs the package's tests. Those that lack a package fail when CI=true, unless the environment is partial.
func pytest(t *testing.T, python string, partial bool) {
	_, pkg := copyOfPython(t)
	env := []string{"TEST_BREAKERD=" + binary, "PYTHONDONTWRITEBYTECODE="}
	if partial {
		env = append(env, "TEST_PARTIAL=true")
	}
	t.Log(run(t, pkg, env, python, "-m", "pytest", "-q", "--tb=short", "-rs"))
}

func TestThePythonPackageInstallsOutsideTheCheckout(t *testing.T) {
	Costly(t)
	quick(t)
	python := pythonWith(t, "pip", "setuptools", "wheel")
	root, _ := copyOfPython(t)
	run(t, root, nil, "git", "init", "-q")
	run(t, root, nil, "git", "add", "clients/python")
	run(t, root, nil, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "-qm", "test")

	// pip builds the wheel from the git URL, as it does to install from there.
	dir := t.TempDir()
	pip := func(args ...string) {
		run(t, dir, []string{"PIP_NO_INDEX=1", "PIP_NO_CACHE_DIR=1"}, append([]string{python, "-m", "pip"}, args...)...)
	}
	pip("wheel", "--no-build-isolation", "git+file://"+root+"#subdirectory=clients/python")
	wheels, _ := filepath.Glob(filepath.Join(dir, "breakerd-*-py3-none-any.whl"))
	Equal(t, "wheels", len(wheels), 1)
	pip("install", "--no-compile", "--target", "site", wheels[0])
	_, err := os.Stat(filepath.Join(dir, "site/breakerd/py.typed"))
	Must(t, err)

	// -S hides every other package, so it must need none.
	const program = `import breakerd.testing, logging
logging.disable()
client = breakerd.testing.Client()
client.force_open("dep")
print(breakerd.__file__, client.breaker("dep").state)`
	Contains(t, run(t, dir, []string{"PYTHONPATH=site"}, python, "-S", "-c", program), "site/breakerd/__init__.py open")
}
