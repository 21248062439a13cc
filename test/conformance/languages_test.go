package conformance

import (
	"path/filepath"
	"testing"
)

// languages are the clients under test. Each has a worker, as clients/README.md describes.
var languages = []language{
	{name: "go", worker: func(*testing.T) []string { return []string{filepath.Join(bin, "goworker")} }},
	node,
	python,
}
