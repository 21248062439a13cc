package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/breakerd/breakerd/internal/server"
	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	. "github.com/breakerd/breakerd/internal/testfleet"
	"github.com/breakerd/breakerd/internal/wire"
)

const (
	viewerToken   = "viewer-0123456789abcdef"
	operatorToken = "operator-0123456789abcdef"
	carolsToken   = "carol-0123456789abcdef"
)

func start(t *testing.T) *Replica {
	t.Helper()
	t.Parallel()
	replica := Start(t, server.Options{})
	replica.AwaitReady()
	return replica
}

func startOnRedis(t *testing.T, settings ...string) (*Replica, *Redis) {
	t.Helper()
	t.Parallel()
	redis := StartRedis(t, settings...)
	replica := OnRedis(t, redis.URL())
	replica.AwaitReady()
	return replica, redis
}

func configFile(t *testing.T, config string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "breakerd.yaml")
	Must(t, os.WriteFile(file, []byte(config), 0o600))
	return file
}

func startWithConfig(t *testing.T, config string) (replica *Replica, file string) {
	t.Helper()
	t.Parallel()
	file = configFile(t, config)
	replica = Start(t, server.Options{ConfigFile: file})
	replica.AwaitReady()
	return replica, file
}

func startWithTokens(t *testing.T) *Replica {
	t.Helper()
	replica, _ := startWithConfig(t, `tokens:
  - {name: wall, role: viewer, token: `+viewerToken+`}
  - {name: oncall, role: operator, token: `+operatorToken+`}
  - {name: carol, role: operator, token: `+carolsToken+`}`)
	replica.Token = operatorToken
	return replica
}

func succeed(s Service, name string) {
	s.T.Helper()
	s.Change("POST", name+"/outcomes", `{"outcome":"success","duration_ms":40}`)
}

// createHosts creates healthy breakers named host-0000, host-0001 and so on.
func createHosts(s Service, count int) {
	s.T.Helper()
	// A small batch meets the service's deadline even on a busy machine.
	const batch = 20
	for first := 0; first < count; first += batch {
		report := wire.Report{Instance: "web", Client: "seeding-client", Sequence: int64(first + 1)}
		for i := first; i < min(count, first+batch); i++ {
			report.Entries = append(report.Entries, state.Entry{Name: fmt.Sprintf("host-%04d", i)})
		}
		// A busy machine may answer 503. A report that is sent again counts once.
		Eventually(s.T, "the report is taken", func() bool {
			status, _ := s.Try("POST", "/v1/reports", string(wire.JSON(report)))
			return status == 200
		})
	}
}

// reporter speaks for one instance, for tests that need exact counts.
type reporter struct {
	Service
	instance string
	sequence int64
}

// send reports on one breaker. The fields are JSON, without the braces.
func (r *reporter) send(name, fields string) {
	r.T.Helper()
	r.sequence++
	receipt := Do[wire.Receipt](r.Service, "POST", "/v1/reports", fmt.Sprintf(
		`{"instance":%q,"client":"client-%s","sequence":%d,"breakers":[{"name":%q,%s}]}`, r.instance, r.instance, r.sequence, name, fields))
	Equal(r.T, "rejected entries", len(receipt.Rejected), 0)
}
