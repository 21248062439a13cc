package conformance

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/breakerd/breakerd/internal/protocol"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/internal/wire"
)

const nodeSource = "../../clients/node"

var node = language{
	name: "node",
	lacks: sync.OnceValue(func() string {
		if exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)").Run() != nil {
			return "Node 20 or later"
		}
		if _, err := exec.LookPath("npm"); err != nil {
			return "npm"
		}
		if _, err := os.Stat(nodeSource + "/node_modules/openai"); err != nil {
			return "the Node client's tools (run npm install in clients/node)"
		}
		return ""
	}),
	worker: func(t *testing.T) []string {
		Must(t, installNode())
		return []string{"node", filepath.Join(nodeApp(), "worker.mjs")}
	},
}

// nodeCopy is where the package is built, and nodeApp an application that has installed it.
func nodeCopy() string { return filepath.Join(bin, "checkout/clients/node") }
func nodeApp() string  { return filepath.Join(bin, "node-app") }

// installNode works on a copy. That leaves the checkout clean, and makes a change to the source end the test's cached result.
var installNode = sync.OnceValue(func() error {
	for to, from := range map[string]string{
		nodeCopy() + "/src": nodeSource + "/src", nodeCopy() + "/test": nodeSource + "/test",
		nodeApp(): nodeSource + "/examples",
	} {
		if err := os.CopyFS(filepath.Clean(to), os.DirFS(from)); err != nil {
			return err
		}
	}
	for file, dir := range map[string]string{"package.json": nodeCopy(), "tsconfig.json": nodeCopy(), "test/worker.mjs": nodeApp()} {
		text, err := os.ReadFile(filepath.Join(nodeSource, file))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(file)), text, 0o600); err != nil {
			return err
		}
	}
	tools, _ := filepath.Abs(nodeSource + "/node_modules")
	install := exec.Command("sh", "-ec", `ln -s "$1" node_modules; npm pack --pack-destination "$2"
		cd "$2"; echo '{}' > package.json; npm install --offline --no-audit --no-fund ./breakerd-*.tgz`, "sh", tools, nodeApp())
	install.Dir, install.Env = nodeCopy(), append(os.Environ(), "npm_config_update_notifier=false")
	if out, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("packing and installing the Node client: %w\n%s", err, out)
	}
	return nil
})

func runNode(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	node.require(t)
	Must(t, installNode())
	cmd := exec.CommandContext(t.Context(), "node", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("node %q: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestTheNodeSuite(t *testing.T) {
	t.Parallel()
	node.require(t)
	out := runNode(t, nodeCopy(), nil, "--test-reporter=tap", "test/all.mjs")
	Contains(t, out, "# fail 0", "# skipped 0")
}

func TestTheNodeExamplesAndPageRunOnTheInstalledPackage(t *testing.T) {
	t.Parallel()
	s := startService(t)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"euro": 1.25}`)
	})
	env := []string{"BREAKERD_SERVER=" + s.URL, "RATES_URL=" + url}
	Contains(t, runNode(t, nodeApp(), env, "outage.mjs"), "1 failed: connection reset", "example:payments has opened", "8 refused")
	Contains(t, runNode(t, nodeApp(), env, "serverless.cjs"), "euro: 1.25")

	page, err := os.ReadFile("../../docs/node-client.md")
	Must(t, err)
	Must(t, os.Symlink(filepath.Join(nodeCopy(), "node_modules/openai"), filepath.Join(nodeApp(), "node_modules/openai")))
	script := fmt.Sprintf("const url = %q, charge = async () => 'charged', query = charge, model = 'm', estimatedTokens = 5;\n", url)
	for _, block := range regexp.MustCompile("(?s)```js\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.HasPrefix(block[1], "// checkout.test.mjs") {
			fixtures := filepath.Join(nodeCopy(), "test/fixtures")
			Must(t, os.WriteFile(filepath.Join(fixtures, "checkout.test.mjs"), []byte(block[1]), 0o600))
			Contains(t, runNode(t, fixtures, nil, "--test-reporter=tap", "checkout.test.mjs"), "# pass 1")
			continue
		}
		script += strings.ReplaceAll(block[1], "http://"+wire.DefaultAddr, s.URL)
	}
	script += "console.log(receipt, await response.text(), stripe.stats.successes);"
	env = []string{"OPENAI_BASE_URL=" + url, "OPENAI_API_KEY=test"}
	Contains(t, runNode(t, nodeApp(), env, "--input-type=module", "-e", script), `charged {"euro": 1.25} 2`)
	s.Await("cards", "has the page's call", func(b protocol.Breaker) bool { return b.Window.Successes == 1 })
}

func TestEachWorkerOfANodeClusterObeysAndIsCounted(t *testing.T) {
	t.Parallel()
	s := startService(t)
	s.Force("forced", "open", "1h")
	out := runNode(t, nodeCopy(), []string{"BREAKERD_SERVER=" + s.URL}, "test/fixtures/workers.mjs", "cluster")
	Equal(t, "workers that were refused", strings.Count(out, "forced_open\n"), 2)
	s.Await("healthy", "has both workers' calls", func(b protocol.Breaker) bool { return b.Window.Successes == 40 })
}
