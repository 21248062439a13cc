// Command generate writes random traces from the Go core into a directory.
package main

import (
	"flag"
	"log"
	"os"
	"path/filepath"

	"github.com/breakerd/breakerd/pkg/client/internal/trace"
)

func main() {
	seed := flag.Uint64("seed", 1, "the same seed gives the same traces")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: generate [-seed N] DIRECTORY")
	}
	if err := os.WriteFile(filepath.Join(flag.Arg(0), "random.json"), trace.Random(*seed), 0o600); err != nil {
		log.Fatal(err)
	}
}
