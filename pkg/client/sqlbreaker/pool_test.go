package sqlbreaker_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakerd/breakerd/internal/state"
	. "github.com/breakerd/breakerd/internal/testenv"
	"github.com/breakerd/breakerd/pkg/client"
	"github.com/breakerd/breakerd/pkg/client/clienttest"
	"github.com/breakerd/breakerd/pkg/client/internal/adapter"
	"github.com/breakerd/breakerd/pkg/client/sqlbreaker"
)

func TestMain(m *testing.M) { RunWithoutLeaks(m) }

// database has two habits that pgx lacks: it learns of a dead connection only
// by using it, and it prepares any statement that has arguments.
type database struct {
	driver.Connector
	restarts int
	down     bool
}

func (d *database) Connect(context.Context) (driver.Conn, error) {
	return &session{database: d, born: d.restarts}, nil
}

type session struct {
	driver.Conn
	database *database
	born     int
}

func (*session) Close() error                        { return nil }
func (*session) Prepare(string) (driver.Stmt, error) { return statement{}, nil }

func (s *session) ExecContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) > 0 {
		return nil, driver.ErrSkip
	} else if s.database.down || s.born != s.database.restarts {
		return nil, driver.ErrBadConn
	}
	return driver.ResultNoRows, nil
}

type statement struct{ driver.Stmt }

func (statement) Close() error                               { return nil }
func (statement) NumInput() int                              { return 1 }
func (statement) Exec([]driver.Value) (driver.Result, error) { return driver.ResultNoRows, nil }

func openOffline(t *testing.T, d *database) (db *sql.DB, b *client.Breaker, push func(state.View)) {
	link := &adapter.Offline{}
	c, err := client.New(client.Config{HTTPClient: &http.Client{Transport: link}, Logger: slog.New(slog.DiscardHandler)})
	Must(t, err)
	b, _ = c.Breaker("db", client.WithPolicy(client.Policy{ConsecutiveFailures: 2}))
	db = sql.OpenDB(sqlbreaker.Wrap(b, d))
	t.Cleanup(func() {
		Must(t, db.Close())
		Must(t, c.Close())
	})
	return db, b, link.Push
}

func TestADeadPooledConnectionFailsNoProbeButAFreshOneCounts(t *testing.T) {
	d := &database{}
	db, b, push := openOffline(t, d)
	_, err := db.Exec("x")
	Must(t, err)
	d.restarts++
	push(state.View{Name: "db", Version: 1, State: state.HalfOpen})
	_, err = db.Exec("x")
	Must(t, err)
	Equal(t, "state", b.State(), client.Closed)

	d.down = true
	_, _ = db.Exec("x")
	Equal(t, "state", b.State(), client.Open)
}

func TestAStatementOfSeveralStepsMeetsTheRampOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, _, push := openOffline(t, &database{})
		push(state.View{Name: "db", Version: 1, State: state.Closed, Ramp: 20_000, RampLeft: 10_000})
		admitted := 0
		for range 2000 {
			if _, err := db.Exec("x", 1); err == nil {
				admitted++
			}
		}
		if admitted < 900 || admitted > 1300 { // nine standard deviations
			t.Fatalf("halfway up the ramp 55%% should be admitted, and %d of 2000 were", admitted)
		}
	})
}

// slowToReset is a database whose pooled connections take a while to be made ready again.
type slowToReset struct{ database }

func (d *slowToReset) Connect(context.Context) (driver.Conn, error) {
	return slowSession{&session{database: &d.database}}, nil
}

type slowSession struct{ *session }

func (slowSession) ResetSession(context.Context) error {
	time.Sleep(time.Second)
	return nil
}

func TestASlowResetLeavesItsPlaceInTheBulkheadToItsStatement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := clienttest.NewBreaker(t, "db", client.WithPolicy(client.Policy{MaxConcurrent: 1}))
		db := sql.OpenDB(sqlbreaker.Wrap(b.Breaker, &slowToReset{}))
		defer db.Close()
		for range 20 {
			_, err := db.Exec("x")
			Must(t, err)
		}
	})
}
