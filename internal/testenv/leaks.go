package testenv

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// RunWithoutLeaks is a TestMain that fails if the tests leave a goroutine running.
func RunWithoutLeaks(m *testing.M) {
	if code := m.Run(); code != 0 {
		os.Exit(code)
	}
	// A goroutine that was told to stop may need a moment to do so.
	for deadline := time.Now().Add(2 * time.Second); len(otherGoroutines()) > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			fmt.Fprintf(os.Stderr, "the tests left goroutines running:\n\n%s\n", strings.Join(otherGoroutines(), "\n\n"))
			os.Exit(1)
		}
	}
}

// otherGoroutines returns the stack of every goroutine but the caller's and the one that os/signal keeps for good.
func otherGoroutines() []string {
	dump := make([]byte, 1<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	return slices.DeleteFunc(stacks[1:], func(stack string) bool { return strings.Contains(stack, "os/signal.loop") })
}
