package test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/breakerd/breakerd/internal/testenv"
)

func TestAClientGeneratedFromTheContractWorks(t *testing.T) {
	Costly(t)
	quick(t)
	dir := t.TempDir()
	Must(t, os.CopyFS(dir, os.DirFS("testdata/generated")))
	run(t, "", nil, "oapi-codegen", "-generate", "types,client", "-package", "main", "-o", filepath.Join(dir, "client.go"), "../api/openapi.yaml")
	run(t, dir, nil, "go", "build", "-buildvcs=false", "-o", "generated")
	Equal(t, "what the client saw", run(t, dir, nil, filepath.Join(dir, "generated"), newReplica(t).start().URL), `namespace default
cooldown 1h
failures 1
view open true true
override closed true
listed stripe:charge
cooldown 30s
latest reset
problem 404
`)
}
