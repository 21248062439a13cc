package store

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Format is the version of what is stored, in Redis and in the data directory.
const Format = 1

// keys names everything in one namespace. Each script touches one key, so no
// hash tag is needed and breakers spread over a cluster.
type keys struct {
	prefix string
	db     int
}

func newKeys(namespace string, db int) (keys, error) {
	if state.CheckName(namespace) != nil || strings.Contains(namespace, ":") {
		return keys{}, fmt.Errorf("namespace %.60q must start with a letter or a digit, and hold only those and . _ -", namespace)
	}
	return keys{prefix: "breakerd:" + namespace + ":", db: db}, nil
}

func (k keys) breaker(name string) string { return k.prefix + "b:" + name }
func (k keys) index() string              { return k.prefix + "index" }
func (k keys) meta() string               { return k.prefix + "meta" }
func (k keys) suspects() string           { return k.prefix + "suspects" }
func (k keys) duty(name string) string    { return k.prefix + "duty:" + name }
func (k keys) ledger(name string) string  { return k.prefix + "ledger:" + name }

// channel includes the database number, because Redis channels ignore it.
func (k keys) channel() string { return k.prefix + "feed:" + strconv.Itoa(k.db) }
