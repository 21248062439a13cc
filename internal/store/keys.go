package store

import (
	"fmt"
	"strings"

	"github.com/breakerd/breakerd/internal/state"
)

// Format is the version of what is stored, in Redis and in the data directory.
const Format = 2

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

// channel includes the database number, because Redis channels ignore it, and the format, because a replica cannot read another's messages.
func (k keys) channel() string { return fmt.Sprintf("%sfeed:%d:%d", k.prefix, k.db, Format) }

// BreakerKey names a breaker's hash.
func (s *Store) BreakerKey(name string) string { return s.keys.breaker(name) }

// IndexKey names the sorted set of every breaker's name.
func (s *Store) IndexKey() string { return s.keys.index() }

// MetaKey names the hash of what belongs to the whole namespace.
func (s *Store) MetaKey() string { return s.keys.meta() }

// LeaseKey names a lease's hash.
func (s *Store) LeaseKey(name string) string { return s.keys.prefix + "duty:" + name }

// LogKey names a log's sorted set.
func (s *Store) LogKey(name string) string { return s.keys.prefix + "ledger:" + name }

// SuspectsKey names the set of breakers that may have an incident.
func (s *Store) SuspectsKey() string { return s.keys.prefix + "suspects" }
